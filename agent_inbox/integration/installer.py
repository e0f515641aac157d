"""Installing the integration in an agent's directory, and removing it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from agent_inbox.errors import InboxError
from agent_inbox.integration.base import Integration
from agent_inbox.integration.commands import INTEGRATION_NAME
from agent_inbox.integration.config_files import InstallRecord, load_install_record, read_text, write_backup, write_text
from agent_inbox.integration.file_edits import MODULE_ARGUMENTS
from agent_inbox.integration.plugin_edits import ManifestEdit
from agent_inbox.log import suppress_and_log
from agent_inbox.model.snapshot import IntegrationStatus
from agent_inbox.paths import is_safe_to_read
from agent_inbox.text import abbreviate_path

_MANAGED_COMMAND = re.compile(f"{' '.join(MODULE_ARGUMENTS)} hook ")


class PlannedChange(NamedTuple):
    summary: str | None
    preview: str
    is_new: bool
    needs_backup: bool


class DisconnectResult(NamedTuple):
    removed_paths: list[Path]
    restored_paths: list[Path]
    messages: list[str]
    errors: list[InboxError]


class Installer:
    def __init__(self, integration: Integration) -> None:
        self.integration, self.root = integration, integration.root
        self._edits = {Path(self.root.path, name): edit for name, edit in integration.build_edits().items()}
        record = load_install_record()
        for path, edit in self._edits.items():
            # The first release recorded only that it created the file.
            default = edit.fingerprint if str(path) in record.created_paths else None
            edit.recorded_fingerprint = record.fingerprints.get(str(path), default)
        self._manifest_path = next((path for path, edit in self._edits.items() if isinstance(edit, ManifestEdit)), None)
        self._plugin_directory = self._manifest_path and next(
            parent for parent in self._manifest_path.parents if parent.name == INTEGRATION_NAME
        )

    @property
    def status(self) -> IntegrationStatus:
        installed_paths = [
            path for path, edit in self._edits.items() if not edit.is_optional and self._is_present(path)
        ]
        is_stale, written_at = True, None
        with suppress_and_log("check integration files", InboxError, OSError):
            written_at = max((path.stat().st_mtime for path in installed_paths), default=None)
            is_stale = bool(installed_paths and self.plan_changes())
        return IntegrationStatus(
            self.root.provider, self.root.path, bool(installed_paths), bool(installed_paths) and is_stale, written_at
        )

    def plan_changes(self, *, optional: bool = False) -> dict[Path, PlannedChange]:
        """Return the change that `connect` would make to each file. `optional` selects those it only offers.

        Raises `InboxError` if a file cannot be read or belongs to another program.
        """
        self._check_plugin_directory()
        changes = {}
        for path, edit in self._edits.items():
            if optional == (edit.is_optional and not self._is_present(path)):
                with _describe_errors(path, "use"):
                    text = read_text(path)
                    if edit.apply_edit(text) != text:
                        changes[path] = PlannedChange(
                            edit.summary, edit.preview, not path.exists(), edit.needs_backup(text)
                        )
        return changes

    def write_files(self, paths: Iterable[Path]) -> list[str]:
        """Apply the edits of `paths`, and return messages for the user."""
        record, messages = load_install_record(), []
        for path in paths:
            edit = self._edits[path]
            with _describe_errors(path, "write"):
                new_paths = (path, *path.parents, *([path.resolve()] if path.is_symlink() else []))
                record.created_paths.update(str(new_path) for new_path in new_paths if not os.path.lexists(new_path))
                record.save()
                path.parent.mkdir(parents=True, exist_ok=True)
                text = read_text(path)
                edited_text = edit.apply_edit(text)
                messages += self._back_up_if_edited(path, text)
                write_text(path, edited_text)
                if edit.fingerprint:
                    record.fingerprints[str(path)] = edit.fingerprint
                    record.save()
        return messages

    def disconnect(self, *, dry_run: bool = False) -> DisconnectResult:
        """Remove our content from every file. An error in one file does not stop the others."""
        record, result, is_plugin_managed = (
            load_install_record(),
            DisconnectResult([], [], [], []),
            self._is_plugin_managed(),
        )
        previous_state = set(record.created_paths), dict(record.fingerprints)
        # Whether the manifest is still needed depends on what remains of the other files.
        for path in sorted(self._edits, key=lambda path: path == self._manifest_path):
            try:
                with _describe_errors(path, "change"):
                    if path != self._manifest_path or is_plugin_managed:
                        self._revert_file(path, record, result, dry_run=dry_run)
            except InboxError as error:
                result.errors.append(error)
        if dry_run:
            return result
        parents = {parent for path in self._edits for parent in path.parents}
        for directory in sorted(parents, reverse=True):
            if str(directory) in record.created_paths or (is_plugin_managed and self._is_in_plugin(directory)):
                # A directory that holds other files stays.
                with suppress(OSError):
                    directory.rmdir()
        record.created_paths = set(filter(os.path.lexists, record.created_paths))
        if (record.created_paths, record.fingerprints) != previous_state:
            with suppress_and_log("save the install record", OSError):
                record.save()
        return result

    def _revert_file(self, path: Path, record: InstallRecord, result: DisconnectResult, *, dry_run: bool) -> None:
        """Remove our content from `path`, and add the outcome to `result`."""
        edit, name = self._edits[path], abbreviate_path(str(path))
        # `connect` refuses to write such a file.
        if path.exists() and not is_safe_to_read(path):
            return
        text = read_text(path)
        is_present = edit.is_present(text)
        remainder = edit.revert_edit(text) if is_present else text
        if not dry_run:
            result.messages.extend(self._back_up_if_edited(path, text))
        elif edit.needs_backup(text):
            result.messages.append(f"Would back up your edited {path.name} first")
        target = path.resolve() if path.is_symlink() else path
        is_deletable = str(target) in record.created_paths or (edit.is_dedicated and target == path)
        if isinstance(edit, ManifestEdit):
            # A dry run has deleted nothing. A symbolic link stays in either case.
            deleted_paths = [removed_path for removed_path in result.removed_paths if not removed_path.is_symlink()]
            is_deletable = is_deletable and path.exists() and not self._has_other_plugin_files(deleted_paths)
        else:
            is_deletable = is_deletable and is_present
        if is_deletable and edit.is_empty(remainder):
            if not dry_run:
                target.unlink()
            result.removed_paths.append(path)
        elif is_present:
            if not dry_run:
                write_text(path, remainder)
            result.restored_paths.append(path)
        if isinstance(edit, ManifestEdit) and path.exists():
            record.fingerprints[str(path)] = edit.compute_fingerprint(remainder)
        else:
            record.fingerprints.pop(str(path), None)
        if _MANAGED_COMMAND.search(remainder):
            verb = "Would keep" if dry_run else "Kept"
            result.messages.append(f"{verb} an edited Agent Inbox command in {name}")

    def _back_up_if_edited(self, path: Path, text: str) -> list[str]:
        if not self._edits[path].needs_backup(text):
            return []
        return [f"Saved your edited {path.name} as {abbreviate_path(str(write_backup(path, text)))}"]

    def _is_present(self, path: Path) -> bool:
        with suppress(InboxError, OSError):
            return self._edits[path].is_present(read_text(path))
        return False

    def _is_in_plugin(self, path: Path) -> bool:
        return bool(self._plugin_directory and path.is_relative_to(self._plugin_directory))

    def _is_plugin_managed(self) -> bool:
        """Return whether the plugin directory has managed content, or the manifest matches its recorded fingerprint."""
        if any(self._is_present(path) for path in self._edits if self._is_in_plugin(path)):
            return True
        if self._manifest_path and isinstance(manifest := self._edits[self._manifest_path], ManifestEdit):
            with suppress(InboxError, OSError):
                return manifest.compute_fingerprint(read_text(self._manifest_path)) == manifest.recorded_fingerprint
        return False

    def _has_other_plugin_files(self, ignored_paths: Sequence[Path] = ()) -> bool:
        """Whether the manifest makes the agent load any other file. Editors' hidden and backup files do not count."""
        assert self._plugin_directory
        return any(
            path not in (self._manifest_path, *ignored_paths)
            and (path in self._edits or not re.search(r"^\.|~$", path.name))
            for directory, _, names in self._plugin_directory.walk()
            for path in map(directory.joinpath, names)
        )

    def _check_plugin_directory(self) -> None:
        if not (self._manifest_path and self._plugin_directory) or self._is_plugin_managed():
            return
        if os.path.exists(self._manifest_path) or (
            self._has_other_plugin_files() and str(self._plugin_directory) not in load_install_record().created_paths
        ):
            raise InboxError(f"cannot use {self._plugin_directory}: `connect` did not write it; rename it first")


@contextmanager
def _describe_errors(path: Path, verb: str) -> Iterator[None]:
    try:
        yield
    except (OSError, InboxError) as error:
        raise InboxError(f"cannot {verb} {path}: {getattr(error, 'strerror', error)}") from error
