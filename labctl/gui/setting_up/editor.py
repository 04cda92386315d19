"""The bench file that the guide's pages edit together, and what is known of it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QObject, pyqtSignal
from PyQt6.QtWidgets import QWidget

from instruments.core.errors import LabctlError, Refused
from labctl.benches.bench_file import BenchSpec
from labctl.benches.setting_up.draft import BenchDraft
from labctl.benches.setting_up.saving import Review, review, save
from labctl.gui.bench.station import Station
from labctl.gui.memory import Memory
from labctl.gui.questions import QuestionBox
from labctl.gui.widgets import timer
from labctl.storage.file_names import unused

_UNSAVED = "unsaved bench file"
_PAUSE = 200  # milliseconds after the last key


class Editor(QObject):
    """Edits that are not saved are kept for the next time the window opens."""

    rearranged = pyqtSignal()  # the pages must be built again
    edited = pyqtSignal()
    judged = pyqtSignal()
    saved = pyqtSignal(BenchSpec)
    problem = pyqtSignal(str)

    def __init__(self, view: QWidget, station: Station, memory: Memory) -> None:
        super().__init__(view)
        self.station = station
        self.draft = _new_draft()
        self.review: Review | None = None
        self.refusal = ""  # with no review either, the check is under way
        self.question: QuestionBox | None = None
        self._view, self._memory = view, memory
        self._followed: Path | None = None
        self._pause = timer(self, _PAUSE, self._judge, once=True)
        match memory.get(_UNSAVED, None):
            case [str(path), str(text), str() | None as stored]:
                self.draft = BenchDraft(Path(path), text, stored)
        self._judge()

    @property
    def has_edits(self) -> bool:
        return self.draft.text != (self.draft.stored or _new_draft().text)

    def catch_up(self) -> None:
        """Show the bench file that was used last, as it is on the disk, unless edits would go."""
        if self.has_edits:
            return
        latest = next(map(Path, self._memory.get("bench files", [])), None)
        path = self.draft.path if latest == self._followed or latest is None else latest
        self._followed = latest
        if path.is_file():
            self.open(path)

    def open(self, path: Path) -> None:
        try:
            draft = BenchDraft.of_file(path.resolve())
        except Refused as refusal:
            self.problem.emit(str(refusal))
            return
        if self.has_edits or (draft.path, draft.text) != (self.draft.path, self.draft.stored):
            self._replace(draft)

    def begin(self) -> None:
        self._replace(_new_draft())

    def change(self, edit: Callable[[BenchDraft], object], rearranges: bool = False) -> None:
        """An edit that is refused part way leaves nothing of itself."""
        before = self.draft.text
        try:
            edit(self.draft)
        except Refused as refusal:
            self.draft.rewrite(before)
            self.problem.emit(str(refusal))
            rearranges = True
        if rearranges:
            self.rearranged.emit()
        if self.draft.text != before:
            self._doubt()

    def save(
        self, path: Path | None = None, then: Callable[[BenchSpec], object] | None = None
    ) -> None:
        """Another `path` must be free. `then` is called only if the file was saved."""
        draft, text = self.draft, self.draft.text
        path = path or draft.path

        def done(saved: Review) -> None:
            draft.path, draft.stored = path, saved.spec.layout.text
            if draft.text == text:
                draft.rewrite(draft.stored)
            self._followed = path
            self.saved.emit(saved.spec)
            self._judge()
            if then and draft is self.draft and draft.is_saved:
                then(saved.spec)

        task = partial(save, path, text, draft.stored if path == draft.path else None)
        self.station.computing.compute(task, done, lambda error: self.problem.emit(str(error)))

    def _replace(self, draft: BenchDraft) -> None:
        def answered(yes: bool) -> None:
            self.question = None
            if yes:
                self.draft = draft
                self.rearranged.emit()
                self._doubt()

        if self.question:
            self.question.close()
        if self.has_edits:
            text = f"Your changes to {self.draft.path.name} have not been saved."
            self.question = QuestionBox(
                self._view, "Discard changes?", text, answered, "Discard them"
            )
        else:
            answered(True)

    def _doubt(self) -> None:
        self.review, self.refusal = None, ""
        self._remember()
        self._pause.start()
        self.edited.emit()

    def _remember(self) -> None:
        draft = self.draft
        unsaved = [str(draft.path), draft.text, draft.stored]
        self._memory.set(_UNSAVED, unsaved if self.has_edits else None)

    def _judge(self) -> None:
        asked = self.draft.path, self.draft.text

        def answered(outcome: Review | LabctlError) -> None:
            if asked == (self.draft.path, self.draft.text):
                self.review = outcome if isinstance(outcome, Review) else None
                self.refusal = "" if self.review else str(outcome)
                self.judged.emit()

        self._remember()
        self.station.computing.compute(partial(review, *asked), answered, answered, "bench files")


def _new_draft() -> BenchDraft:
    return BenchDraft.new(unused(Path("bench.toml")).resolve())
