import json

import pytest

from pickwatch.cli import app


@pytest.fixture
def convert(tmp_path, capsysbinary):
    def run_command(*arguments):
        """Bytes stand for a file that holds them. Returns the status, the decisions and the messages."""
        words = []
        for at, argument in enumerate(arguments):
            if isinstance(argument, bytes):
                (tmp_path / f"file{at}").write_bytes(argument)
            words.append(str(tmp_path / f"file{at}" if isinstance(argument, bytes) else argument))
        with pytest.raises(SystemExit) as ended:
            app(["convert", *words])
        out, err = capsysbinary.readouterr()
        return ended.value.code or 0, [json.loads(line) for line in out.splitlines()], err.decode()

    return run_command
