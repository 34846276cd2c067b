import json
import re
import subprocess
import sys

SCRIPT = """
import logging
from cmdpkit_app.logs import configure_logging
configure_logging("info")
extra = {"job_id": "7", "color_message": "from Uvicorn"}
logging.getLogger("cmdpkit_app.any").error("job %s", "failed", extra=extra, exc_info=KeyError("why"))
"""


def test_a_line_of_the_log_has_its_time_level_logger_message_and_extras():
    line = json.loads(subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True).stderr)
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}\+00:00", line.pop("time"))
    assert line == {
        "level": "error",
        "logger": "cmdpkit_app.any",
        "message": "job failed",
        "job_id": "7",
        "exception": "KeyError: 'why'",
    }
