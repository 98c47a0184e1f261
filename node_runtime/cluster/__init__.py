"""Several nodes: the head runs each job's steps on its workers, and merges what they print."""
