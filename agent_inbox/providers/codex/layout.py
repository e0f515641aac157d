"""What listing the store needs of its readers, so that a command with nothing to index does not import them."""

ROLLOUT_SIGNATURE = "RolloutReader/2"
LEGACY_ROLLOUT_SIGNATURE = "DocumentReader/2"
TITLES_SIGNATURE = "TitleReader/1"
