"""What listing the store needs of its readers, so that a command with nothing to index does not import them."""

TRANSCRIPT_SIGNATURE = "PiReader/2"
