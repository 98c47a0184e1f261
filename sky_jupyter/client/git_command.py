"""Running git for one repository: with the user's credentials, and never with a prompt."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sky_jupyter.errors import InvalidTask

# Set in a git hook, for one. They would aim our commands at the user's own repository.
_OF_ANOTHER_REPOSITORY = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|PREFIX|SHALLOW_FILE|.*OBJECT_DIR.*)$"
)
_TOKEN_HELPER = (
    '!f() { test "$1" = get && printf "username=%s\\npassword=%s\\n" '
    '"${SKY_GIT_USER:-x-access-token}" "$GIT_TOKEN"; }; f'
)
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.autocrlf": "false",
    "core.fsmonitor": "false",
    "core.logAllRefUpdates": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "protocol.ext.allow": "never",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
}


class GitFailed(Exception):
    """Holds what git said, without credentials."""


def refusal(message: str, fix: str) -> InvalidTask:
    return InvalidTask(message, fix=fix, key="workdir")


class Git:
    def __init__(self, url: str) -> None:
        # Free of credentials, so fit for arguments, messages and `.git/config`.
        self.url = url
        self._settings = dict(_SETTINGS)
        self._variables = {
            name: value
            for name, value in os.environ.items()
            if not _OF_ANOTHER_REPOSITORY.match(name)
        } | _NO_PROMPTS
        if url.lower().startswith(("http://", "https://")):
            self._use_http()
        elif url.startswith("file://") or ":" not in url.partition("/")[0]:
            self._use_folder()
        self._use_key()

    def run(self, folder: Path, *arguments: str) -> str:
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=folder,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                # With no terminal to open, ssh cannot ask for a passphrase or about a host key.
                start_new_session=True,
            )
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            raise refusal(
                "The workdir is a git repository, and git is not installed here.",
                "Install git on this machine. Nodes do not need it.",
            ) from None
        if done.returncode:
            raise GitFailed(self._masked(done.stderr.decode(errors="replace")).strip()[-600:])
        return done.stdout.decode(errors="replace").strip()

    def _use_http(self) -> None:
        try:
            parts = urlsplit(self.url)
        except ValueError:
            raise refusal("workdir.url is not a valid URL.", "Correct it.") from None
        if parts.password is not None:
            raise refusal(
                "workdir.url holds a password, which would be saved with the task.",
                "Take it out of the URL, and set GIT_TOKEN in this process's environment.",
            )
        host = parts.netloc.rpartition("@")[2]
        self.url = parts._replace(netloc=host).geturl()
        # For this host alone: a submodule may name any other.
        scope = f"credential.{parts.scheme}://{host}"
        if parts.username:
            self._variables["SKY_GIT_USER"] = unquote(parts.username)
            self._settings[f"{scope}.username"] = unquote(parts.username)
        if self._variables.get("GIT_TOKEN"):
            # The empty one sets the user's helpers aside, which would store the token.
            self._append_setting(self._variables, f"{scope}.helper", "")
            self._settings[f"{scope}.helper"] = _TOKEN_HELPER

    def _use_folder(self) -> None:
        if not self.url.startswith("file://"):
            self.url = os.path.abspath(os.path.expanduser(self.url))
        # Only a repository on this disk may have submodules on this disk.
        self._settings["protocol.file.allow"] = "always"

    def _use_key(self) -> None:
        if not (named := self._variables.get("GIT_SSH_KEY_PATH")):
            return
        key = os.path.abspath(os.path.expanduser(named))
        if not os.path.isfile(key):
            raise refusal("GIT_SSH_KEY_PATH does not name a file.", "Correct it, or unset it.")
        ssh = self._variables.get("GIT_SSH_COMMAND") or "ssh"
        self._variables["GIT_SSH_COMMAND"] = f"{ssh} -o IdentitiesOnly=yes -i {shlex.quote(key)}"

    def _environment(self) -> dict[str, str]:
        variables = dict(self._variables)
        for name, value in self._settings.items():
            self._append_setting(variables, name, value)
        return variables

    @staticmethod
    def _append_setting(variables: dict[str, str], name: str, value: str) -> None:
        count = int(variables.get("GIT_CONFIG_COUNT") or 0)
        variables[f"GIT_CONFIG_KEY_{count}"] = name
        variables[f"GIT_CONFIG_VALUE_{count}"] = value
        variables["GIT_CONFIG_COUNT"] = str(count + 1)

    def _masked(self, text: str) -> str:
        if token := self._variables.get("GIT_TOKEN"):
            text = text.replace(token, "***")
        return re.sub(r"(https?://)[^/\s]*@", r"\1", text)
