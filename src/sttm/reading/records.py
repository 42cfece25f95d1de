"""JSON's records, and Python's like them, as rows. A record is a document, or lists documents."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from sttm.model.errors import InputError

from .advice import TEXT_NAMES, TIME_NAMES, Unsettled, likely_columns, listed
from .cells import cell_text, name_key, whole_characters
from .columns import HEADER_SEARCH_ROWS, NO_DOCUMENT, Columns, Table, collect
from .nesting import ID_NAMES, Fields, flattened, last_key, messages_field

type Numbered = Iterator[tuple[int, Any]]

RECORD, OVERFLOW = "record", "other fields"
# Objects whose keys are data, such as user names, would make a column of each.
_MOST_FIELDS = 100


class _Header:
    """The columns, which grow as fields turn up. Each is of the record or of the message."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.places: dict[str, dict[Any, int]] = {RECORD: {}, "message": {}}

    def add(self, level: str, key: Any, shadowed: Iterable[Any] = ()) -> int:
        name = whole_characters(str(key))
        name = f"{level}.{name}" if key in shadowed or name in self.names else name
        self.names.append(name)
        return self.places[level].setdefault(key, len(self.names) - 1)

    def begin(
        self, level: str, top: Iterable[Fields], columns: Columns, shadowed: Any = ()
    ) -> None:
        wanted = columns.keys
        for key in dict.fromkeys(key for fields in top for key in fields):
            if len(self.names) < _MOST_FIELDS or "." not in str(key) or name_key(key) in wanted:
                self.add(level, key, shadowed)

    def row(self, level: str, fields: Fields, start: list[Any]) -> list[Any]:
        places, others = self.places[level], {}
        if not fields.keys() <= places.keys():
            for key in [key for key in fields if key not in places]:
                if len(self.names) < _MOST_FIELDS:
                    self.add(level, key)
                else:
                    others[key] = fields[key]
        if others:
            fields = {key: x for key, x in fields.items() if key in places} | {OVERFLOW: others}
            if OVERFLOW not in places:
                self.add(level, OVERFLOW)
        row = start + [None] * (len(self.names) - len(start))
        for key, cell in fields.items():
            row[places[key]] = whole_characters(cell)
        return row

    def find(self, level: str, names: Iterable[str]) -> list[Any]:
        """The keys that have one of these names, in that order."""
        return [key for x in names for key in self.places[level] if name_key(key) == name_key(x)]


def read_records(values: Numbered, source: str, columns: Columns, first: int = 1) -> Table:
    """Read numbered records. Messages are numbered from `first`, as those are."""
    whole, top = columns.keys, list(islice(values, HEADER_SEARCH_ROWS))
    are_lists = bool(top) and isinstance(top[0][1], list)
    kind: Any = list if are_lists else dict

    def records(values: Iterable[Any]) -> Iterator[tuple[int, Fields]]:
        for number, value in values:
            if not isinstance(value, kind):
                wanted = "a list, as the first is" if are_lists else "a JSON object"
                raise InputError(f"{source}, record {number}: {value!r:.40} is not {wanted}.")
            yield number, {"messages": value} if are_lists else flattened(value, whole)

    head, rest = list(records(top)), records(values)
    sample = [fields for _, fields in head]
    if (field := messages_field(sample, source, columns)) is None:
        return _read_documents(chain(head, rest), sample, source, columns)
    if not any(fields.get(field) for fields in sample):  # The fields of messages are still unseen.
        for number, fields in rest:
            head.append((number, fields))
            if fields.get(field):
                sample.append(fields)
                break
    table = _Messages(source, field, sample, columns, first).read(chain(head, rest))
    table.messages = "" if are_lists else field
    return table


def _read_documents(
    records: Numbered, sample: list[Fields], source: str, columns: Columns
) -> Table:
    header = _Header()
    header.begin(RECORD, sample, columns)
    texts = header.find(RECORD, [columns.text])

    def rows() -> Numbered:
        for number, fields in records:
            if fields and texts and fields.keys().isdisjoint(texts):
                raise InputError(
                    f"{source}, row {number}: there is no key {texts[0]!r}. "
                    "For a document with no text, give it the value null."
                )
            yield number, header.row(RECORD, fields, [])

    return collect(source, columns, header.names, rows())


class _Messages:
    """A row for each message, with the fields of its record."""

    def __init__(
        self, source: str, field: str, sample: list[Fields], columns: Columns, first: int
    ) -> None:
        self.source, self.field, self.first = source, field, first
        self.starts, self.numbers = array("q"), array("q")  # Each record's first row, and number.
        talks = [fields for fields in sample if fields.get(field)]
        self.parallel = [
            key
            for key in dict.fromkeys(key for fields in talks for key in fields)
            if key != field and sum(self._is_parallel(x, key) for x in talks) > 0.8 * len(talks)
        ]
        self.needed = columns.keys
        parts = [self._split(None, fields) for fields in sample]
        messages = [each for _, items in parts for each in islice(items, 1000)]
        self.header = header = _Header()
        header.names.append(RECORD)
        keys = {key for fields in messages for key in fields}
        header.begin(RECORD, [own for own, _ in parts], columns, shadowed=keys)
        header.begin("message", messages or [{"text": None}], columns)
        times = [
            header.names[header.places["message"][x]] for x in header.find("message", TIME_NAMES)
        ]
        self.guesses_time = columns.time is None and bool(times)
        self.columns = columns._replace(
            sequence=self._sequence(columns.sequence, talks),
            text=self._text(columns.text, messages),
            time=times[0] if self.guesses_time else columns.time or False,
        )

    def _is_parallel(self, fields: Fields, key: str) -> bool:
        lists = fields.get(key), fields[self.field]
        return all(isinstance(x, list) for x in lists) and len(lists[0]) == len(lists[1])  # type: ignore[arg-type]

    def _sequence(self, asked: str, talks: list[Fields]) -> str:
        """A field of the record, though a message may have one of that name."""
        keys = self.header.find(RECORD, ID_NAMES if asked == "sequence" else [asked])
        if asked == "sequence":
            keys = [key for key in keys if all(cell_text(x.get(key)) for x in talks)]
        if keys:
            return self.header.names[self.header.places[RECORD][keys[0]]]
        return RECORD if asked == "sequence" else asked

    def _text(self, asked: str, messages: list[Fields]) -> str:
        """A field of the message, though its record may have one of that name."""
        places = self.header.places["message"]
        keys = self.header.find("message", [asked])
        if name_key(asked) in ("text", name_key(self.field)):
            keys = self.header.find("message", TEXT_NAMES)
            keys += [key for name in TEXT_NAMES for key in places if last_key(key) == name]
            uses = {key: sum(isinstance(x.get(key), str | list) for x in messages) for key in keys}
            keys = [key for key in keys if 2 * uses[key] >= max(uses.values())]
        if keys:
            self.text = keys[0]
            return self.header.names[places[self.text]]
        names = [self.header.names[place] for place in places.values()]
        body = [[cell_text(x.get(key)) for key in places] for x in messages[:1000]]
        raise Unsettled(
            f"{self.source}: the messages in {self.field!r:.40} have no field {asked!r:.40}. "
            f"Their fields are {listed(names)}. Say which holds the text",
            ["text"],
            ({"text": name} for name in likely_columns(names, body)["text"]),
        )

    def _split(self, number: int | None, fields: Fields) -> tuple[Fields, Iterator[Fields]]:
        """A record's own fields, and its messages. Faults are refused once it has a number."""
        own = dict(fields)
        items = own.pop(self.field, None)
        if not isinstance(items, list):
            if number is not None and (items is not None or own and self.field not in fields):
                raise InputError(
                    f"{self.source}, record {number}: there is no list {self.field!r:.40}. "
                    "For a record with no messages, give it the value []."
                )
            items = []
        lists = {key: own.pop(key) for key in self.parallel if key in own}
        for key, values in lists.items():
            if not isinstance(values, list) or len(values) != len(items):
                if number is not None and values and name_key(key) in self.needed:
                    raise InputError(
                        f"{self.source}, record {number}: {key!r:.40} needs a value for each of "
                        f"the {len(items):,} messages, and is {values!r:.40}."
                    )
                lists[key] = [values or None] * len(items)

        def messages() -> Iterator[Fields]:
            for place, item in enumerate(items):
                message = flattened(item) if isinstance(item, dict) else {"text": item}
                for key, values in lists.items():
                    message = message | {
                        f"{RECORD}.{key}" if key in message else key: values[place]
                    }
                yield message

        return own, messages()

    def place(self, row: int) -> str:
        record = bisect_right(self.starts, row) - 1
        return f"record {self.numbers[record]}, message {row - self.starts[record] + self.first}"

    def read(self, records: Numbered) -> Table:
        table = collect(self.source, self.columns, self.header.names, self._rows(records))
        table.place, name = self.place, table.names["sequence"]
        table.few_valued.pop(RECORD, None)
        table.guesses_time = self.guesses_time
        known = "its position, from 0" if name == RECORD else repr(name)
        table.notes.append(
            f"Each message in {self.field!r:.40} is a document, with its text in "
            f"{table.names['text']!r:.40}. A sequence is known by {known}."
        )
        if empty := len(self.starts) - len({*self.starts, len(table.rows)}) + 1:
            table.notes.append(f"Records left out because they have no messages: {empty:,}.")
        return table

    def _rows(self, records: Numbered) -> Numbered:
        header, count, owners = self.header, 0, dict[str, int]()
        name = self.columns.sequence
        key = next((n for n, x in enumerate(header.names) if name_key(x) == name_key(name)), 0)
        key = header.names.index(name) if name in header.names else key
        for position, (number, fields) in enumerate(records):
            own, messages = self._split(number, fields)
            start = header.row(RECORD, own, [position])
            self.starts.append(count)
            self.numbers.append(number)
            for message in messages:
                if self.text not in message and any(map(self._may_hold_text, message)):
                    raise InputError(
                        f"{self.source}, {self.place(count)}: its text is not in "
                        f"{self.text!r:.40}, as that of others is. Write all messages alike."
                    )
                row = header.row("message", message, start)
                identity = cell_text(row[key])
                if not identity or owners.setdefault(identity, number) != number:
                    raise self._shared_id(number, identity, owners)
                yield count, row
                count += 1
            if count == self.starts[-1]:
                yield NO_DOCUMENT, start

    def _may_hold_text(self, key: Any) -> bool:
        return name_key(key) in TEXT_NAMES or str(key).startswith(f"{self.text}.")

    def _shared_id(self, number: int, identity: str, owners: dict[str, int]) -> Unsettled:
        name = f"{self.columns.sequence!r:.40}"
        problem = f"{name} is missing. Fill it in"
        if identity:
            problem = (
                f"{name} is {identity!r:.40}, as in record {owners[identity]}, but each record is "
                "a sequence of its own. If it is a copy, remove it"
            )
        return Unsettled(
            f"{self.source}, record {number}: {problem}. Otherwise tell records apart by another "
            f"field, or by their position ({RECORD!r})",
            ["sequence"],
            [{"sequence": RECORD}],
        )
