import time

from proxy.metering import reports
from proxy.metering.ledger import Ledger
from proxy.metering.row import Row, new_id

PRICE = 1e-5  # USD an output token


def call(**fields):
    """A priced answer. Its cost follows its output."""
    usual = {"id": new_id(), "at": time.time(), "request_id": "r", "caller": "ann", "session": "s1", "model": "m"}
    output = fields.get("output_tokens", 10)
    priced = {"input_tokens": 100, "output_tokens": output, "output_price": PRICE, "cost": 0.001 + output * PRICE}
    return Row(**usual | priced | fields)


def routed(tier, effort, baseline="medium", **fields):
    chosen = {"tier": tier, "effort": effort, "planned_effort": effort, "baseline_effort": baseline, "arm": "live"}
    return call(**chosen | fields)


async def record(database, settings, rows):
    ledger = Ledger(database, settings.data_dir)
    for row in rows:
        ledger.append(row)
    await ledger.close()


def stored(database):
    return database.run(lambda db: list(reports.all_calls(db, reports.Scope())))


def summary(database, **scope):
    return database.run(lambda db: reports.summary(db, reports.Scope(**scope)))
