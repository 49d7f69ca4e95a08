"""Patches as they come: diffs, mails, and whole threads."""

import email.message
import re
import socket

import pytest

from kbench.errors import InputError
from kbench.kernel import mail
from running import git

DIFF = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a = 1\n+a = 2\n"


def letter(body, encoding="7bit", subject="[PATCH] two", **headers):
    message = email.message.EmailMessage()
    message["From"], message["Subject"] = "tests@kbench.invalid", subject
    for name, value in headers.items():
        message[name.replace("_", "-")] = value
    message.set_content(body, cte=encoding)
    return f"From 0 Mon Sep 17 00:00:00 2001\n{message.as_string()}\n"


def sent(subject, name, parent=None):
    """Return a mail whose diff adds the line `name`, which is in its Message-ID too."""
    headers = {"Message_ID": f"<{name}@kbench.invalid>", "Date": "Thu, 1 Jan 2026 00:00:00 +0000"}
    if parent:
        headers["In_Reply_To"] = f"<{parent}@kbench.invalid>"
    return letter(f"Why.\n---\n{DIFF.replace('a = 2', name)}", "7bit", subject, **headers)


@pytest.fixture
def picked(tmp_path_factory):
    def lines(*texts):
        """Return the line that each patch adds, given the text of each file."""
        folder = tmp_path_factory.mktemp("files")
        words = [str(folder / f"file{number}") for number in range(len(texts))]
        for number, text in enumerate(texts):
            (folder / f"file{number}").write_text(text)
        patches = mail.patches(words, folder)
        return [re.findall(r"(?m)^\+(\w+)$", patch.read_text())[0] for patch in patches]

    return lines


COVER = sent("[PATCH 0/2] a series", "interdiff")
ONE = sent("[PATCH 1/2] first", "one", "interdiff")
TWO = sent("[PATCH 2/2] second", "two", "interdiff")
REPLY = sent("Re: [PATCH 1/2] first", "suggested", "one")
NEW_ONE, NEW_TWO = sent("[PATCH v2 1/2] first", "new1"), sent("[PATCH v2 2/2] second", "new2")
REROLLED = sent("[PATCH v2 2/2] second", "new2", "two")
PLAIN = DIFF.replace("a = 2", "plain")


@pytest.mark.parametrize(
    "text",
    [
        DIFF,
        DIFF.rstrip(),
        DIFF.replace("\n", "\r\n"),
        f"My patch:\n\n{DIFF}",
        letter(f"Why.\n---\n{DIFF}", "base64"),
        letter("A cover.\n---\n f | 2 +-\n", "7bit") + letter(DIFF, "quoted-printable"),
    ],
)
def test_a_patch_is_the_same_however_it_was_sent(tmp_path, text):
    (tmp_path / "mine").write_bytes(text.encode())
    (found,) = mail.patches([str(tmp_path / "mine")], tmp_path)
    assert (found.name, found.read_text().removeprefix("---\n").rstrip()) == ("mine", DIFF.rstrip())
    assert found.read_text().endswith("\n")


@pytest.mark.parametrize("content", [b"", b"only words\n", b"\0\xff" * 99])
def test_a_file_with_no_patch_is_refused(tmp_path, content):
    (tmp_path / "mine").write_bytes(content)
    with pytest.raises(InputError, match="mine holds no patch"):
        mail.patches([str(tmp_path / "mine")], tmp_path)


THREADS = {
    "a reply's diff": ([ONE + REPLY + TWO], "one two"),
    "an interdiff": ([COVER + ONE + TWO], "one two"),
    "out of order": ([TWO + ONE + COVER], "one two"),
    "CRLF": ([(TWO + REPLY + ONE + COVER).replace("\n", "\r\n")], "one two"),
    "a byte order mark": (["\ufeff" + ONE + REPLY + TWO], "one two"),
    "delivered twice": ([ONE + TWO + ONE], "one two"),
    "two versions": ([COVER + ONE + TWO + NEW_ONE + NEW_TWO], "new1 new2"),
    "the later version first": ([NEW_TWO + NEW_ONE + ONE + TWO], "new1 new2"),
    "one patch sent again": ([COVER + ONE + TWO + REROLLED], "one new2"),
    "a lone patch and a reply": ([sent("[PATCH] first", "one") + REPLY], "one"),
    "a lone reply": ([REPLY], "suggested"),
    "a report and its fix": ([letter("It is slow.", subject="A report") + REPLY], "suggested"),
    "one of a series": ([TWO], "two"),
    "the start of a series": ([sent("[PATCH 1/3] a", "a") + sent("[PATCH 2/3] b", "b")], "a b"),
    "no numbers": ([sent("[PATCH] b", "b") + sent("[PATCH] a", "a")], "b a"),
    "files with an interdiff": ([COVER, ONE, TWO], "one two"),
    "files out of order": ([TWO, ONE], "one two"),
    "files of several kinds": ([PLAIN, TWO + ONE, sent("[PATCH v3] c", "c")], "plain one two c"),
}


@pytest.mark.parametrize("name", THREADS)
def test_only_the_series_is_taken_in_its_last_version_and_in_order(picked, name):
    texts, expected = THREADS[name]
    assert picked(*texts) == expected.split()


AMBIGUOUS = {
    "lacks patch 2 of 2": [COVER + ONE + REPLY],
    "lacks patch 1 of 2": [ONE + TWO + NEW_TWO],
    "only the cover letter of v2": [ONE + TWO + sent("[PATCH v2 0/2] a series", "cover")],
    "more than one series.*rival": [ONE + TWO + sent("[PATCH] rival", "rival", "one")],
    "more than one series.*again": [ONE + TWO + sent("[PATCH RESEND 1/2] again", "again")],
    "more than one series.*other": [ONE + TWO + sent("[PATCH v3] other", "other")],
    "file0 and file2 hold two versions": [ONE, TWO, NEW_ONE, NEW_TWO],
    "file1 is a reply": [ONE, REPLY, TWO],
    "cover letter holds no patch": [COVER],
    "file0 holds no patch": [COVER + REPLY],
    "colour": [re.sub(r"(?m)^(.+)$", "\x1b[1m\\1\x1b[m", DIFF)],
    "no From line between": [re.sub(r"(?m)^From 0 .*\n", "", ONE + REPLY + TWO)],
    "carriage returns": [ONE.replace("\n", "\r")],
    "Date": [ONE.replace("1 Jan", "41 Jan") + TWO],
}


@pytest.mark.parametrize("cause", AMBIGUOUS)
def test_what_is_not_one_whole_series_is_refused_with_the_cause(picked, cause):
    with pytest.raises(InputError, match=cause):
        picked(*AMBIGUOUS[cause])


def test_what_git_writes_for_a_second_version_is_its_patches(tmp_path, picked):
    git(tmp_path, "init", "--quiet")
    for name in ("base", "one", "two"):
        (tmp_path / "f").write_text(f"{name}\n")
        git(tmp_path, "add", "f")
        git(tmp_path, "commit", "--quiet", "-m", name)
    write = ["format-patch", "--stdout", "-v2", "--interdiff=HEAD~2"]
    assert picked(git(tmp_path, *write, "--cover-letter", "-2")) == ["one", "two"]
    assert picked(git(tmp_path, *write, "-1")) == ["two"]


def test_b4_uses_no_network_and_no_folder_of_the_users(picked, tmp_path, monkeypatch, capsys):
    reached = []

    def refuse(*address, **_):
        reached.append(address)
        raise OSError("no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert picked(COVER + ONE + REPLY + TWO + REROLLED) == ["one", "new2"]
    assert (reached, list(tmp_path.iterdir())) == ([], [])
    printed = capsys.readouterr().err
    assert printed == "Taking v2 from file0, and leaving out the diffs of 3 other mails\n"
