"""Keeping studies in MongoDB. The address may hold a password, so it goes into no document or message."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from firstalarm.replay.errors import InputError, import_extra
from firstalarm.studies.store.document import checked, read_study, schema

DATABASE = "firstalarm"
COLLECTION = "studies"
_WAIT_MS = 5_000


@contextmanager
def _database(address: str) -> Iterator[Any]:
    if not address.startswith(("mongodb://", "mongodb+srv://")):
        raise InputError("--store: give an address such as mongodb://localhost:27017/firstalarm.")
    pymongo, bson = import_extra("pymongo", "mongodb"), import_extra("bson", "mongodb")
    patience = {} if "serverselectiontimeoutms" in address.lower() else {"serverSelectionTimeoutMS": _WAIT_MS}
    try:
        # Without `warn`, a bad option is an error here, not a warning that quotes it.
        pymongo.uri_parser.parse_uri(address)
        client = pymongo.MongoClient(address, **patience)
    except (pymongo.errors.PyMongoError, ValueError):
        raise InputError(
            "--store: the address cannot be used. Write it like mongodb://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with characters such as @, : and / in the password percent-encoded."
        ) from None
    try:
        with client:
            yield client.get_default_database(DATABASE)
    except pymongo.errors.ConnectionFailure:
        raise InputError("--store: no MongoDB server answers at that address.") from None
    except (pymongo.errors.PyMongoError, bson.errors.BSONError, OverflowError) as error:
        cause = (getattr(error, "details", None) or {}).get("errmsg", error)
        raise InputError(f"--store: MongoDB refused: {cause}") from None


def _collection(database: Any) -> Any:
    """The collection of studies. A new one enforces the published schema."""
    if not database.list_collection_names(filter={"name": COLLECTION}):
        rules = {name: rule for name, rule in schema().items() if name != "$schema"}
        # Unlike create_collection, this also succeeds where another study has just done the same.
        database.command("create", COLLECTION, validator={"$jsonSchema": rules})
    return database[COLLECTION]


def check_store(address: str | None) -> None:
    """Call it before a study, so that a wrong address or password costs no work."""
    if address is not None:
        with _database(address) as database:
            _collection(database)


def send_study(path: Path, address: str | None) -> None:
    """Copy the document of a finished folder to the store, if one is named."""
    if address is None:
        return
    document = read_study(path)
    try:
        with _database(address) as database:
            _collection(database).replace_one({"_id": document["@id"]}, document, upsert=True)
    except InputError as error:
        raise InputError(f"{error} The study itself is saved in {path}.") from None


def summaries(address: str) -> list[dict[str, Any]]:
    """Every stored study, without its bulky parts."""
    with _database(address) as database:
        return list(database[COLLECTION].find({}, {"_id": False, "results": False, "timings": False}))


def fetch_study(address: str, identifier: str) -> dict[str, Any]:
    with _database(address) as database:
        document = database[COLLECTION].find_one({"_id": identifier}, {"_id": False})
    if document is None:
        raise InputError(f"--store: it has no study {identifier!r}. `firstalarm runs --store` lists them.")
    return checked(document, identifier)
