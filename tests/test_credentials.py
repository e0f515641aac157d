"""Which text counts as a credential. The values are built from repeated filler, and are not real keys."""

import pytest

from agent_inbox.credentials import mask_credentials

FILLER = "a1B2" * 10


@pytest.mark.parametrize(
    ("template", "credential"),
    [
        *(("Use {} now", prefix + FILLER) for prefix in ("sk-ant-api03-", "sk-proj-", "ghp_", "AIza", "xoxb-", "npm_")),
        ("id={}", "AKIA" + "A1" * 8),
        ("cookie {}", f"eyJ{FILLER}.eyJ{FILLER}.{FILLER}"),
        ("key: {}", f"-----BEGIN OPENSSH PRIVATE KEY-----\n{FILLER}\n-----END OPENSSH PRIVATE KEY-----"),
        ("psql postgres://dev:{}@db.example.test/shop", "p@ss"),
        ("curl -H 'Authorization: Bearer {}' example.test", FILLER),
        ("DB_PASSWORD={} make migrate", "hunter"),
        ('export AWS_SECRET_ACCESS_KEY="{}"', FILLER),
        *((f"{name}={{}} make", FILLER) for name in ("DB_PASS", "SECRET_KEY_BASE", "token", "-Dsonar.token")),
        ("curl -H 'PRIVATE-TOKEN: {}' example.test", FILLER),
        ("redis-cli -h example.test -a {} ping", "hunter"),
        ("psql postgres://dev:{}@db.example.test/shop", "pa/ss"),
        ("PGPASSWORD={} psql", "Ab3d,rest"),
        ("DB_PASSWORD={} make", "'$literal'"),
        ("deploy --token {} --force", FILLER),
        ("curl -s -u dev:{} example.test", "hunter"),
        ("mysqldump -u dev -p{} shop", "hunter"),
        ("sshpass -p {} ssh -p 2222 example.test", "hunter"),
        ("docker login -u dev -p {} example.test", "hunter"),
        ("https://example.test/?access_token={}&page=2", FILLER),
        ('{{"api_key": "{}"}}', FILLER),
    ],
)
def test_credential_is_masked_and_context_is_preserved(template, credential):
    masked = mask_credentials(template.format(credential))
    assert masked == mask_credentials(masked) == template.format("[masked]")


@pytest.mark.parametrize(
    "text",
    [
        "Fix the task-runner-for-the-billing-service-2",
        "Add a --token option and a password reset page",
        "API_KEY=$API_KEY MAX_TOKENS=4096 make run",
        "mysql -p shop --port 3306 && docker run -u 1000:1000 -p 8080:8080 shop",
        "password = request.form['password1']",
        "PASS=true parse(token=next_token, limit=2)",
        "git show 4e5c92f2eaacaa3420c4335c8b29da912a614e97",
        "https://example.test:8080/a@b and ssh://git@example.test/shop",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert mask_credentials(text) == text
