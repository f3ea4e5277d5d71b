"""What the run costs, and how often it is interrupted."""

from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from simulator.errors import InputError
from simulator.fields import Bandwidth, Delay, Duration, Natural, Number, Power, Section, Share, Size, one_of
from simulator.units import parse_number, quoted

MAX_USD = 1e12


def read_dollars(given: object, key: str = "") -> float:
    """An amount as people write it.

    >>> read_dollars("$2.95"), read_dollars("35,000"), read_dollars("5M")
    (2.95, 35000.0, 5000000.0)
    """
    amount = str(given).strip().lower().removeprefix("$").removesuffix("usd")
    with suppress(InputError):
        if not amount.endswith(("%", "x")) and 0 <= (usd := parse_number(amount)) <= MAX_USD:
            return usd
    raise InputError(f"{quoted(given)} is no amount of dollars from 0 to {MAX_USD:g}. Write it like 2.95 or 35k.", key)


Usd = Annotated[
    float, BeforeValidator(lambda given: read_dollars(given)), WithJsonSchema({"type": ["number", "string"]})
]


def _day(given: object) -> date:
    try:
        return datetime.fromisoformat(str(given).replace("/", "-")).date()
    except ValueError:
        raise InputError(f"{quoted(given)} is no date in the order of year, month and day, like 2027-03-31.") from None


class Cost(Section, frozen=True):
    """Prices and power. What is left out comes from the catalog's examples."""

    basis: Annotated[Literal["rental", "owned"], one_of("rental", "owned", rent="rental", own="owned")] | None = Field(
        default=None, description="Which cost leads; `rental` unless only a purchase price is given."
    )
    usd_per_gpu_hour: Usd | None = Field(default=None, description="Rent, with network and power included.")
    usd_per_gpu: Usd | None = Field(default=None, description="To buy one, with its share of the server and NICs.")
    usd_per_switch: Usd | None = Field(default=None, description="To buy one; by default from its ports and speed.")
    usd_per_optic: Usd | None = Field(default=None, description="One transceiver. A cable has two.")
    usd_per_kwh: Usd | None = Field(default=None, description="Electricity.")
    lifetime: Annotated[Duration, Field(ge=3600)] = Field(
        default=4 * 365.25 * 86400, description="Over which a purchase is written off; 4 years."
    )
    utilization: Share = Field(default=1.0, description="Share of that lifetime in which the cluster has work.")
    spare_gpus: Natural = Field(default=0, description="Paid for but idle: hot spares, or the rest of a rack.")
    node_power: Power | None = Field(default=None, description="Draw of one node; by default its rated maximum.")
    switch_power: Power | None = Field(default=None, description="Draw of one switch; by default from its ports.")
    optic_power: Power | None = Field(default=None, description="Draw of one transceiver.")
    pue: Annotated[Number, Field(ge=1, le=10)] | None = Field(
        default=None, description="The site's power over that of its computers."
    )


class Reliability(Section, frozen=True):
    """Failures and checkpoints over the whole run."""

    failures_per_1000_node_days: Annotated[Number, Field(ge=0, le=1e6)] | None = Field(
        default=None, description="Each stops the job. By default Llama 3's rate per GPU: 3.8 for nodes of 8."
    )
    node_mtbf: Duration | None = Field(default=None, description="The same, as one node's mean time between failures.")
    detection: Delay = Field(default=120.0, description="From a failure until it is noticed; 2 min.")
    restart: Delay = Field(default=600.0, description="To replace the node, start up and load a checkpoint; 10 min.")
    checkpoint_interval: Duration | None = Field(
        default=None, description="Training time between checkpoints; by default the best."
    )
    checkpoint_size: Size | None = Field(default=None, description="By default the weights and optimizer state.")
    storage_bandwidth: Bandwidth | None = Field(
        default=None, description="Of all writers together; by default 150 MB/s per GPU, from 1 GB/s to 2 TB/s."
    )
    checkpoint_time: Duration | None = Field(default=None, description="To write one; by default size over bandwidth.")
    blocking: bool = Field(
        default=True, description="False: training stops only for a copy to host memory, and the write runs beside it."
    )
    start: Annotated[date, BeforeValidator(_day)] | None = Field(
        default=None, description="The day that the run starts, for dates of finishing."
    )

    @model_validator(mode="after")
    def _one_rate(self) -> Self:
        if self.node_mtbf and self.failures_per_1000_node_days is not None:
            raise InputError("`failures_per_1000_node_days` already gives the rate. Keep one.", "node_mtbf")
        return self
