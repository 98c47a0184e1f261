import pytest

import sky_jupyter as sky


def test_one_ranks_log_can_be_read_alone_and_all_can_be_saved(sky_home, tmp_path):
    script = "echo first $SKYPILOT_NODE_RANK; echo last $SKYPILOT_NODE_RANK"
    job = sky.launch(sky.Task("pair", run=script, num_nodes=2), "train")
    assert job.wait(60) == "SUCCEEDED"

    assert job.of_rank(1).logs() == "first 1\nlast 1\n"
    assert job.of_rank(0).logs(tail=1) == "last 0\n"
    with pytest.raises(sky.NotFound, match="0 to 1"):
        job.of_rank(2)

    sky.down("train").wait(60)
    folder = sky.download_logs("train", folder=tmp_path)
    assert (folder / "run.log").read_text() == job.logs()
    assert (folder / "tasks/1.log").read_text() == "first 1\nlast 1\n"
