"""The doctor's checks that ask no model: the data folder, the database, the settings in force and the keys."""

import shutil
import tempfile
from collections.abc import AsyncIterator

from proxy.cli.doctor_finding import Finding
from proxy.cli.store import open_database
from proxy.errors import Refusal
from proxy.server.services import Services
from proxy.settings import Settings

LOW_DISK_MB = 200  # a quarter of a million spooled rows
DATABASE_FIXES = {
    "password": "Correct the user and password in database_url. Percent-encode any @ : / # in the password.",
    "does not exist": "Create it, or correct database_url.",
    "permission denied": "Make the user the database's owner: ALTER DATABASE name OWNER TO user.",
    "not a database": "Restore the file from a backup, or move it away to start with an empty ledger.",
    "connect": "Start PostgreSQL, or correct the host and port in database_url.",
    "resolve": "Correct the host in database_url.",
}


def check_data_dir(settings: Settings) -> Finding:
    folder = settings.data_dir
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"x")
    except OSError as error:
        fix = "Give this user room to write there, or set EFFORTGATE_DATA_DIR to another folder."
        return Finding("data", "failed", f"Cannot write in {folder}: {error.strerror}.", fix)
    free = shutil.disk_usage(folder).free // 2**20
    if free < LOW_DISK_MB:
        fix = "Make room. On a full disk every model request gets a 503."
        return Finding("data", "warning", f"{folder} has only {free} MB free.", fix)
    return Finding("data", "ok", f"{folder} is writable, with {free:,} MB free.")


def check_database(settings: Settings) -> Finding:
    try:
        with open_database(settings) as database:
            url, dialect = database.engine.url, database.engine.dialect
    except Refusal as refusal:
        cause = refusal.message.removesuffix(" Run `effortgate doctor`.")
        fix = next((fix for sign, fix in DATABASE_FIXES.items() if sign in cause.lower()), "")
        return Finding("database", "failed", cause, fix)
    version = ".".join(map(str, dialect.server_version_info or ()))
    kind = "PostgreSQL" if database.is_postgres else "SQLite"
    return Finding("database", "ok", f"{kind} {version} holds {url.database}, and its schema is current.")


async def check_what_is_stored(services: Services) -> AsyncIterator[Finding]:
    if services.live.fault:
        message = f"What the console saved is ignored. {services.live.fault}"
        yield Finding("settings", "warning", message, "Reset or correct it on the console's settings page.")
    for name in services.live.withheld:
        message = f"{name} is not sent, because the console points it at another address."
        yield Finding("settings", "warning", message, "Enter that address's key in the console, or reset the address.")
    if not services.key_required:
        yield Finding("keys", "ok", "None is needed on loopback.")
    elif await services.access.has_keys():
        yield Finding("keys", "ok", f"Requests to {services.settings.host} need an effortgate key, and there is one.")
    else:
        message = f"Requests to {services.settings.host} need an effortgate key, and there is none."
        fix = "Run `effortgate keys create NAME --role admin`, or set EFFORTGATE_ADMIN_KEY."
        yield Finding("keys", "failed", message, fix)
