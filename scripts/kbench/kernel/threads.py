"""Picking the series out of a thread of mails, which b4 does.

b4 guesses where a thread is ambiguous and expects a person to look. Here that is an error.
"""

import contextlib
import email.message
import email.parser
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import b4

from kbench import ui
from kbench.errors import InputError

b4.can_network = False
b4.logger.addHandler(logging.NullHandler())
b4.logger.propagate = False

_HEADERS = ("Subject", "From", "Date", "Message-ID", "In-Reply-To", "References")
_ANY_DIFF = "\n--- a\n+++ b\n"
_ONE_SERIES = "Give each series to judge in a file of its own, as `b4 am` writes it."


@dataclass(frozen=True)
class Mail:
    headers: email.message.Message  # none for a plain diff
    text: str  # what stands before the diff
    diff: bytes

    @classmethod
    def of(cls, raw: bytes, text: bytes, diff: bytes) -> "Mail":
        headers = email.parser.HeaderParser().parsestr(raw.decode(errors="replace"))
        return cls(headers, text.decode(errors="replace"), diff)

    @property
    def subject(self) -> b4.LoreSubject:
        return b4.LoreSubject(self.headers.get("Subject", ""))

    @property
    def is_cover(self) -> bool:
        return self.subject.counter == 0 and not self.subject.reply

    @property
    def is_patch(self) -> bool:
        return bool(self.diff) and not self.is_cover and not self.subject.reply


def _for_b4(mail: Mail, number: int) -> email.message.EmailMessage:
    """Return what b4 needs to place a mail. It would not keep the bytes of the diff itself."""
    message = email.message.EmailMessage(policy=mail.headers.policy)
    for name in _HEADERS:
        if name in mail.headers:
            message[name] = mail.headers[name]
    if not b4.LoreMessage.get_clean_msgid(message):
        del message["Message-ID"]
        message["Message-ID"] = f"<{number}@kbench.invalid>"
    text = mail.text.encode("ascii", errors="replace").decode()
    message.set_payload(text + _ANY_DIFF if mail.diff else text)
    return message


def _mailbox(name: str, mails: Sequence[Mail]) -> tuple[b4.LoreMailbox, dict[str, Mail]]:
    """Return b4's view of the mails, and each of them by its Message-ID."""
    mailbox = b4.LoreMailbox()
    by_id: dict[str, Mail] = {}
    # A patch with no version takes that of its cover letter, if b4 has seen the letter.
    for number, mail in enumerate(sorted(mails, key=lambda mail: mail.subject.counter)):
        message = _for_b4(mail, number)
        by_id.setdefault(str(b4.LoreMessage.get_clean_msgid(message)), mail)
        try:
            mailbox.add_message(message)
        except (ValueError, OverflowError) as error:
            cause = f"{name}: the mail {mail.subject.full_subject!r} has a bad Date: {error}"
            raise InputError(cause, "Correct that header, or remove it.") from error
    return mailbox, by_id


def _is_earlier_version(others: list[b4.LoreMessage], series: list[b4.LoreMessage]) -> bool:
    """Return whether the series shares a title with these mails, or was sent in reply to one."""
    titles = {own.subject for own in series}
    parents = {parent for own in series for parent in own.references}
    return any(other.subject in titles or other.msgid in parents for other in others)


def _require_one_series(
    name: str, mailbox: b4.LoreMailbox, series: b4.LoreSeries, patch_ids: list[str]
) -> None:
    """Raise if b4 left out a patch that is not of an earlier version, or had to renumber one."""
    members = [own for own in series.patches if own]
    taken = {own.msgid for own in members}
    left_out = [mailbox.msgid_map[msgid] for msgid in patch_ids if msgid not in taken]
    covers = [cover for cover in mailbox.covers.values() if cover.msgid not in taken]
    rivals = [
        own for place, own in enumerate(series.patches[1:], 1) if own and own.counter != place
    ]
    rivals += [other for other in left_out if other.revision == series.revision]
    # b4 takes any later patch of the same author, if it has no number, for a new version.
    is_guessed = all(own.revision_inferred for own in members)
    titles = {own.subject for own in members}
    if is_guessed:
        rivals += [other for other in left_out if other.subject not in titles]
    elif not _is_earlier_version(left_out + covers, members):
        rivals += left_out
    if rivals:
        rival = rivals[0]
        others = [own for own in members if own is not rival and own.counter]
        nearest = min(others, key=lambda own: abs(own.counter - rival.counter), default=rival)
        pair = f"{rival.full_subject!r} and {nearest.full_subject!r}"
        raise InputError(f"{name} holds more than one series, with {pair}", _ONE_SERIES)


def _latest(name: str, mails: Sequence[Mail], scratch: Path) -> list[Mail]:
    mailbox, by_id = _mailbox(name, mails)
    version = max([*mailbox.series, *mailbox.covers])
    with contextlib.chdir(scratch):  # b4 runs `git patch-id`, which must find no repository.
        series = mailbox.get_series(version, codereview_trailers=False)
    if not series:
        raise InputError(f"{name} holds only the cover letter of v{version}", _ONE_SERIES)
    _require_one_series(name, mailbox, series, [key for key in by_id if by_id[key].is_patch])
    patches = series.patches[1:]
    if None in patches:
        cause = f"{name} lacks patch {patches.index(None) + 1} of {len(patches)} of v{version}"
        # With no replies and no other version, it is a choice of patches and not a thread.
        if mailbox.followups or len(mailbox.series) > 1:
            raise InputError(cause, "Save the whole thread, or only the patches to judge.")
        ui.warn(cause)
    picked = [by_id[own.msgid] for own in patches if own]
    if others := sum(bool(mail.diff) for mail in by_id.values()) - len(picked):
        whose = "the diff of another mail" if others == 1 else f"the diffs of {others} other mails"
        ui.say(f"Taking v{version} from {name}, and leaving out {whose}")
    return picked


def _is_plain_list(patches: list[Mail]) -> bool:
    """Return whether these are separate patches in a row, as from `git format-patch -N`."""
    subjects = [patch.subject for patch in patches]
    return (
        all(subject.counters_inferred for subject in subjects)
        and len({subject.revision for subject in subjects}) == 1
        and len({subject.subject for subject in subjects}) == len(subjects)
        and not any("In-Reply-To" in patch.headers for patch in patches)
    )


def series(name: str, mails: Sequence[Mail], scratch: Path) -> list[Mail]:
    """Return the patches of one file's mails: those of the last version, in their order."""
    patches = [mail for mail in mails if mail.is_patch]
    if not patches:
        # A fix that answers a report is the patch, but a diff under a cover letter is not.
        if any(mail.is_cover for mail in mails):
            return []
        replies = [mail for mail in mails if mail.diff]
        if len(replies) > 1:
            cause = f"{name} holds no series, but {len(replies)} replies with a diff"
            raise InputError(cause, "Save the one to judge in a file of its own.")
        return replies
    if len(mails) == 1 or (len(patches) == len(mails) and _is_plain_list(patches)):
        return patches
    return _latest(name, mails, scratch)


def in_order(patches: list[tuple[str, Mail]]) -> list[tuple[str, Mail]]:
    """Return the named patches of several files: by number if they are one series, or as given."""
    seen: dict[str, tuple[str, int]] = {}
    for name, mail in patches:
        subject = mail.subject
        if subject.reply:
            cause = f"{name} is a reply, so its diff may be no part of the series"
            raise InputError(cause, "Leave it out, or save its diff without the mail's headers.")
        other, version = seen.setdefault(subject.subject, (name, subject.revision))
        if version != subject.revision:
            cause = f"{other} and {name} hold two versions of {subject.subject!r}"
            raise InputError(cause, "Name the files of one version.")
    subjects = [mail.subject for _, mail in patches]
    kinds = {(subject.revision, subject.expected) for subject in subjects}
    if len(kinds) == 1 and len({subject.counter for subject in subjects}) == len(subjects):
        return sorted(patches, key=lambda patch: patch[1].subject.counter)
    return patches
