"""What listing the store needs of its readers, so that a command with nothing to index does not import them."""

CHAT_SIGNATURE = "ChatReader/2"
LEGACY_CHAT_SIGNATURE = "LegacyChatReader/2"
PROJECT_LIST_SIGNATURE = "ProjectListReader/1"
PROJECT_MARKER_SIGNATURE = "ProjectMarkerReader/1"
PROJECT_MARKER = ".project_root"
