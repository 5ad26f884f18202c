"""An OpenSSH server of the tests' own, on the loopback interface, with keys that last as long as it does."""

import os
import shlex
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from support import CACHE

BIN = CACHE / "ssh/bin"


class Host(NamedTuple):
    #: For `via=`.
    command: str
    #: Its TMPDIR.
    folder: Path
    #: A folder of ours that it cannot see, wherever the system lets a user make namespaces.
    hidden: Path


@contextmanager
def serving(folder):
    for name in ("host", "user"):
        subprocess.run([BIN / "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    for name in ("far", "near"):
        (folder / name).mkdir()
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/user.pub
        AuthenticationMethods publickey
        DisableForwarding yes
        StrictModes no
        PidFile none
        SetEnv TMPDIR={folder}/far
    """)
    (folder / "ssh_config").write_text(f"""
        HostName 127.0.0.1
        Port {port}
        User tester
        IdentityFile {folder}/user
        IdentitiesOnly yes
        IdentityAgent none
        UserKnownHostsFile {folder}/known
        BatchMode yes
    """)
    # Under root, sshd would want an account and a folder in the system. As an ordinary user it serves only that user.
    is_root = os.geteuid() == 0
    user, group = (1000, 1000) if is_root else (os.geteuid(), os.getegid())
    hiding = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        folder / "near",
    ]
    as_user = ["unshare", f"--map-user={user}", f"--map-group={group}"]
    can_hide = subprocess.run([*hiding, "true"], capture_output=True, check=False).returncode == 0
    apart = [*hiding, *as_user] if can_hide else as_user if is_root else []
    (folder / "passwd").write_text(f"tester:x:{user}:{group}::{folder}:/bin/sh\n")
    (folder / "group").write_text(f"tester:x:{group}:\n")
    accounts = [
        f"LD_PRELOAD={BIN.parent}/lib/libnss_wrapper.so",
        f"NSS_WRAPPER_PASSWD={folder}/passwd",
        f"NSS_WRAPPER_GROUP={folder}/group",
    ]
    log = folder / "log"
    log.touch()
    words = [*apart, "env", "-i", *accounts, BIN / "sshd", "-D", "-E", log, "-f", folder / "sshd_config"]
    with subprocess.Popen(words) as server:
        try:
            while "Server listening" not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.01)
            yield Host(
                shlex.join([str(BIN / "ssh"), "-F", str(folder / "ssh_config"), "far"]), folder / "far", folder / "near"
            )
        finally:
            server.terminate()
