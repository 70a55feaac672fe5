import json

import pytest

from proxy.conversation.redact import redact
from proxy.errors import Refusal

SECRET = "Zq8xT3vLm9Kd2Rw7Yp4Nc6Hb"


@pytest.mark.parametrize(
    "form",
    [
        "Authorization: Bearer {}",
        "curl -H 'authorization: Basic {}' localhost",
        "bearer {}",
        "key sk-proj-{}",
        "line\nsk-ant-api03-{}",
        "eg-{}",
        "ghp_{}",
        "postgresql://app:{}@db/app",
        "redis://:p@ss{}@cache",
        "export AWS_SECRET_ACCESS_KEY={}",
        "DB_PASSWORD='two words {}'",
        '{{"client_secret": "two words {}", "n": 1}}',
        "api-key: {}",
        'env["API_TOKEN"] = "{}"',
        "login --password {} --verbose",
        "PASSWORD=$2b${}",
        "password=abc({}",
        "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n{}\n-----END RSA",
        "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n{}",
    ],
)
def test_a_secret_is_masked_as_plain_text_and_inside_json(form):
    text = form.format(SECRET)
    for variant in (text, json.dumps({"command": text})):
        assert SECRET not in redact(variant)
        assert "[redacted]" in redact(variant)


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=100",
        "token = lexer.next()",
        'password = os.environ["DB"]',
        "def login(password: str):",
        "if token == other:",
        "API_KEY=$OPENAI_KEY",
        "task-specific-instructions-for-everyone",
        "http://localhost:8080/a@b",
        "密码在别处",
    ],
)
def test_ordinary_text_and_code_stay(text):
    assert redact(text) == text


def test_what_surrounds_a_secret_stays():
    assert redact('é {"password": "a b", "n": 1} é') == 'é {"password": "[redacted]", "n": 1} é'


def test_users_patterns_are_masked_also_where_they_overlap_or_match_nothing():
    assert redact("see ACME-123-x now", [r"ACME-\d+", r"\d+-x", "q*"]) == "see [redacted] now"


def test_a_bad_pattern_is_refused_with_its_cause():
    with pytest.raises(Refusal, match=r"missing \)"):
        redact("text", ["(open"])
