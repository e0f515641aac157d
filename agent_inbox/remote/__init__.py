"""Access to remote hosts over OpenSSH."""
