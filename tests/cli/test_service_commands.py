"""`serve`, `worker`, `migrate` and `keys`, as a user types them."""

import os
import pty
import re
import signal
import subprocess
import sys

import httpx
import psutil
import pytest

from tests.harness.processes import PATIENCE, free_port
from tests.harness.services import CMDPKIT, environment


def cmdpkit(*arguments, **settings):
    command = [*CMDPKIT, *map(str, arguments)]
    return subprocess.run(
        command, env=environment(**settings), capture_output=True, text=True, timeout=PATIENCE
    )


def status_with(url, key):
    return httpx.get(
        f"{url}/v1/jobs", headers={"Authorization": f"Bearer {key}"}, timeout=PATIENCE
    ).status_code


def test_a_first_start_shows_its_key_on_the_terminal_and_listens_on_loopback(tmp_path):
    terminal, its_end = pty.openpty()
    command = [*CMDPKIT, "serve", "--port", "0", "--data-dir", tmp_path / "new", "--workers", "1"]
    env = environment(warm_up=False)
    with subprocess.Popen(command, env=env, stdout=its_end, stderr=subprocess.PIPE, text=True) as server:
        os.close(its_end)
        try:
            with os.fdopen(terminal) as screen:
                url, key = next(
                    filter(None, (re.search(r"(\S+)/#key=(\S+)", line) for line in screen))
                ).groups()
            assert status_with(url, key) == 200
            sockets = psutil.Process(server.pid).net_connections()
            assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        finally:
            server.send_signal(signal.SIGINT)
        log = server.communicate()[1]
    assert server.returncode == 0
    assert key not in log
    assert "Traceback" not in log
    assert cmdpkit("keys", "show", "--data-dir", tmp_path / "new").stdout.strip() == key


def test_output_that_goes_to_a_file_never_holds_the_key(service):
    assert service.url in service.api.output()
    assert service.key not in service.api.output()


def test_a_key_from_the_command_line_works_until_it_is_revoked(service):
    folder = ("--data-dir", service.data_dir)
    key = cmdpkit("keys", "create", "night shift", *folder).stdout.strip()
    assert status_with(service.url, key) == 200
    listed = cmdpkit("keys", "list", *folder).stdout
    assert key not in listed
    cmdpkit("keys", "revoke", re.search(r"(\w+) +active +night shift", listed)[1], *folder)
    assert status_with(service.url, key) == 401


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (["worker"], {}, "needs CMDPKIT_BROKER_URL"),
        (["serve", "--workers", 0], {}, "--workers: "),
        (["serve"], {"job_seconds": "soon"}, "CMDPKIT_JOB_SECONDS: "),
        (["migrate"], {"database_url": "nonsense"}, "CMDPKIT_DATABASE_URL: "),
        (["keys", "revoke", "absent"], {}, "'absent'"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(tmp_path, arguments, settings, message):
    done = cmdpkit(*arguments, data_dir=tmp_path, **settings)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert message in done.stderr


def test_migrate_fails_without_its_database_and_keeps_the_password_to_itself():
    done = cmdpkit("migrate", database_url=f"postgresql://me:hunter2@127.0.0.1:{free_port()}/absent")
    assert done.returncode == 1
    assert "cannot be reached" in done.stderr
    assert "hunter2" not in done.stderr


def test_a_port_that_is_taken_is_named(service, tmp_path):
    done = cmdpkit("serve", "--port", service.port, data_dir=tmp_path)
    assert done.returncode == 2
    assert re.fullmatch(rf"Error: .*in use.*{service.port}.*\n", done.stderr)


def test_the_commands_import_the_service_only_when_they_run():
    code = "import sys, cmdpkit.cli.service; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"cmdpkit_app", "cmdpkit_worker", "numpy"} & set(imported)
