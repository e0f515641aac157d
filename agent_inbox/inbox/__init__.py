"""inbox.db: the user's marks and answers, shared by every board and command."""
