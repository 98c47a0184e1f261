import pytest

from sky_jupyter.errors import InvalidConfig
from sky_jupyter.providers import ErrorKind, ProviderError
from sky_jupyter.providers.oci.offers import refuse_fields
from sky_jupyter.providers.oci.sites import Sites
from sky_jupyter.spec import Config, Resources
from tests.oci.customer import refusal
from tests.support.oci import world

pytestmark = pytest.mark.anyio


async def test_offers_keep_to_subscribed_regions_and_make_no_call(customer, oci_api):
    oci_api.unsubscribe("us-phoenix-1")
    await customer.check()
    await customer.restart()
    oci_api.calls.clear()

    offers = await customer.offers(accelerators="A10:1")
    assert {each.region for each in offers} == {"us-ashburn-1", "eu-frankfurt-1"}
    assert "not subscribed" in (await refusal(customer.offers(infra="oci/us-phoenix-1"))).text
    assert oci_api.calls == []


async def test_an_offer_says_whether_stopping_is_possible_and_saves_money(customer):
    wants = [{"accelerators": "A10"}, {"accelerators": "V100"}, {"use_spot": True}]
    firsts = [(await customer.offers(**wanted))[0] for wanted in wants]

    assert [each.can_stop for each in firsts] == [True, True, False]
    assert [each.stop_ends_bill for each in firsts[:2]] == [True, False]


async def test_the_least_size_is_offered_and_arm_only_when_no_plain_x86_fits(customer):
    assert {each.instance_type for each in await customer.offers()} == {"VM.Standard.E4.Flex$_8_32"}

    path = customer.home / "catalogs" / "oci" / "vms.csv"
    path.write_text(path.read_text().replace("A1.Flex$_2_8,,,2,8", "A1.Flex$_20_80,,,20,80"))
    assert "Arm processors" in (await customer.offers(cpus="20+"))[0].notes[0]


async def test_what_is_asked_for_is_what_is_launched(customer):
    labels = {f"team{number}": "a b.c" for number in range(5)}
    x86 = await customer.launch(
        cpus=4, use_spot=True, disk_size=20, disk_tier="best", labels=labels
    )
    arm = await customer.launch(instance_type="VM.Standard.A1.Flex$_4_16", zone="PHX-AD-2")
    gpu = await customer.launch(accelerators="A10")

    assert x86.wire["shapeConfig"] == {"ocpus": 2, "vcpus": 4, "memoryInGBs": 16}
    source = x86.wire["sourceDetails"]
    assert (source["bootVolumeSizeInGBs"], source["bootVolumeVpusPerGB"]) == (50, 120)
    assert x86.preemptible
    assert labels.items() <= x86.tags.items()
    assert (arm.wire["shapeConfig"]["ocpus"], arm.domain, arm.preemptible) == (4, "PHX-AD-2", False)
    assert [each.image["displayName"] for each in (x86, arm, gpu)] == [
        "Canonical-Ubuntu-22.04-2026.11.20-0",
        "Canonical-Ubuntu-22.04-aarch64-2026.11.20-0",
        "Oracle-Linux-9-Gen2-GPU-2026.11.20-0",
    ]


@pytest.mark.exhaustive
async def test_an_image_comes_from_the_task_or_else_the_config(customer):
    unlisted = next(world.images("us-phoenix-1"))
    customer.settings["default"] = {"image_tag_general": "skypilot:cpu-oraclelinux8"}

    assert (await customer.launch()).image["displayName"].startswith("Oracle-Linux-8-2026")
    for image_id in (unlisted["id"], {"us-phoenix-1": unlisted["id"]}):
        assert {e.region for e in await customer.offers(image_id=image_id)} == {"us-phoenix-1"}
        assert (await customer.launch(image_id=image_id)).image == unlisted


@pytest.mark.exhaustive
async def test_an_image_without_a_driver_does_not_pass_for_a_gpu_image(customer, oci_api):
    error = await refusal(customer.launch(accelerators="A10", image_id="skypilot:gpu-ubuntu-2204"))

    assert "with a GPU driver" in error.text
    assert oci_api.resources() == []


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        ({"network_tier": "best"}, "network_tier"),
        ({"local_disk": "nvme"}, "local_disk"),
        ({"accelerator_args": {"tpu_vm": True}}, "accelerator_args"),
        ({"disk_size": 40_000}, "disk_size"),
        ({"image_id": "ami-123"}, "names no image"),
        ({"labels": {"a.b": "c"}}, "no period"),
        ({"labels": {"Sky-Jupyter-cluster": "c"}}, "Rename"),
        ({"labels": dict.fromkeys("abcdef", "x")}, "Keep 5 at most"),
        ({"ports": list(range(1000, 1400, 2))}, "ranges"),
    ],
)
def test_a_field_that_cannot_be_honoured_is_refused_by_name(wanted, words):
    with pytest.raises(ProviderError) as raised:
        refuse_fields(Resources(**wanted), Config())
    assert raised.value.kind is ErrorKind.INVALID
    assert words in f"{raised.value} {raised.value.fix}"


def test_settings_merge_by_region_and_key():
    flags = [
        "oci.default.compartment_ocid=ocid1.compartment.oc1..old",
        "oci.region_configs.default.vcn_subnet=ocid1.subnet.oc1.iad.a",
        "oci.region_configs.r-1.vcn_ocid=ocid1.vcn.oc1.r-1.b",
        "oci.region_configs.r-1.image_tag_gpu=x",
    ]
    config = Config()
    for flag in flags:
        config = config.merged(Config.from_flag(flag))
    sites = Sites(Config.from_json(config.to_json()), "root")

    assert sites.settings("r-1") == {
        "compartment_ocid": "ocid1.compartment.oc1..old",
        "vcn_ocid": "ocid1.vcn.oc1.r-1.b",
        "image_tag_gpu": "x",
    }
    assert sites.settings("r-2")["vcn_subnet"] == "ocid1.subnet.oc1.iad.a"


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("oci.endpoint=http://example.invalid/{service}", "https://"),
        ("oci.endpoint=https://{servce}.example.invalid", "{service}"),
        ("oci.region_configs.vcn_ocid=x", "under oci.region_configs.default"),
        ("oci.region_configs.default.vcn_subnet=ocid1.vcn.oc1.iad.a", "OCID of a subnet"),
        ("oci.region_configs.default.compartment_id=x", "compartment_ocid"),
    ],
)
def test_a_wrong_setting_is_named(flag, words):
    with pytest.raises(InvalidConfig) as raised:
        Config.from_flag(flag)
    assert words in str(raised.value)
