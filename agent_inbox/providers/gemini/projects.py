"""Reads the files that map Gemini CLI sessions to their workspaces."""

import os

from msgspec import Struct

from agent_inbox.discovery.jsonl.reader import JsonlReader
from agent_inbox.discovery.reader import EmptyReaderState
from agent_inbox.discovery.shared_metadata import build_store_directory_key, build_workspace_key
from agent_inbox.providers.gemini import layout


class ProjectList(Struct):
    projects: dict[str, str] = {}


class ProjectListReader(JsonlReader[ProjectList, EmptyReaderState]):
    signature = layout.PROJECT_LIST_SIGNATURE
    is_single_document = True
    has_sessions = False
    record_type = ProjectList
    state_type = EmptyReaderState

    def read_records(self, records: list[ProjectList]) -> None:
        for record in records:
            for workspace, slug in record.projects.items():
                store_directory = os.path.join(os.path.dirname(self.path), "tmp", slug)
                self.shared_metadata |= _build_metadata(workspace, store_directory)


class ProjectMarkerReader(JsonlReader[str, EmptyReaderState]):
    signature = layout.PROJECT_MARKER_SIGNATURE
    is_single_document = True
    has_sessions = False
    is_workspace_marker = True
    record_type = str
    state_type = EmptyReaderState

    def read_document(self, data: bytes) -> None:
        self.read_records(data.decode("utf-8-sig", errors="replace").strip().splitlines())

    def read_records(self, records: list[str]) -> None:
        for workspace in records[:1]:
            self.shared_metadata |= _build_metadata(workspace, os.path.dirname(self.path))


def _build_metadata(workspace: str, store_directory: str) -> dict[str, str]:
    return {build_workspace_key(workspace): workspace, build_store_directory_key(store_directory): workspace}
