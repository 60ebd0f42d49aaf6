import re
import signal
import subprocess

from support.deployment import running
from support.review import Reviewer
from support.servers import PICKWATCH, eventually, http


def test_the_demo_reaches_both_verdicts_and_keeps_its_page_up():
    with running(*PICKWATCH, "demo", "--keep", stdout=subprocess.PIPE, text=True) as demo:
        said = ""
        while "Still running" not in said:
            line = demo.stdout.readline()
            assert line, said
            said += line
        page = http.request("GET", re.search(r"Live page: (\S+)", said)[1]).data.decode()
        review = Reviewer(re.search(r"Review page: (\S+)", said)[1])
        demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0
    assert re.search(r"BLOCK after \d\d? answers", said)
    assert (review.state["progress"]["answered"], len(review.question["tools"])) == (0, 18)
    assert re.search(r"v2-distinct +ALLOW", said)
    assert re.search(r"v3-lookalikes +BLOCK", said)
    assert "<bdi>v3-lookalikes</bdi> is blocked" in page


def test_the_demo_feeds_another_sidecar_with_v1_as_the_incumbent(sidecar):
    with running(*PICKWATCH, "demo", "--send-to", sidecar.http, stdout=subprocess.DEVNULL):
        eventually(lambda: len(sidecar.series()) == 3)
    baselines = {tag: status["baseline"] for tag, status in sidecar.series().items()}
    assert baselines == {"v1": None, "v2-distinct": "v1", "v3-lookalikes": "v1"}
