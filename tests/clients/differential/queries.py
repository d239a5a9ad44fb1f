"""Makes random queries that have one right answer, in SQL that perfql and DuckDB both take.

Nothing here depends on row order or on how doubles are added up, and nothing overflows.
"""

import random
from dataclasses import dataclass

INT, TEXT, BOOL, LIST = "int", "text", "bool", "list"

# Narrow, filtered parts of the tables, so that any two may be joined.
TABLES = {
    "samples": {
        INT: [
            "seq",
            "cpu",
            "tid",
            "pid",
            "parallelism",
            "symbol_offset",
            "symbol_size",
        ],
        TEXT: ["symbol", "dso", "comm", "mode", "srcfile", "profile"],
        BOOL: ["is_leader"],
        LIST: ["call_stack"],
    },
    "threads": {
        INT: ["tid", "pid", "utid", "parent_utid"],
        TEXT: ["comm", "profile"],
    },
    "events": {
        INT: ["position", "type", "sample_freq"],
        TEXT: ["event_name", "pmu", "profile"],
        BOOL: ["has_stacks"],
    },
    "switches": {INT: ["cpu", "tid", "pid"], BOOL: ["is_out"], TEXT: ["profile"]},
    "mappings": {
        INT: ["pid"],
        TEXT: ["dso", "build_id", "profile"],
        BOOL: ["is_executable"],
    },
}
THINNING = {"samples": ("seq", 61), "switches": ("seq", 7), "mappings": ("seq", 29)}
THINNING["threads"] = ("utid", 11)
COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]
JOINS = ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
NAMES = {INT: ["k", "m", "n"], TEXT: ["s", "u"], BOOL: ["b"], LIST: ["l"]}


@dataclass
class Relation:
    """A query, and its columns as pairs of a name and a kind."""

    sql: str
    columns: list


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.aliases = 0
        self.with_tables = []

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, share):
        return self.random.random() < share

    def some(self, items, least=1, most=3):
        count = self.random.randint(min(least, len(items)), min(most, len(items)))
        return self.random.sample(items, count)

    def alias(self):
        self.aliases += 1
        # DataFusion has chosen between columns by the order of their tables' names.
        return f"{self.pick('a', 't', 'z')}{self.aliases}"

    # Expressions. A scope is a list of pairs of a reference and a kind.

    def literal(self, kind):
        if self.chance(0.1):
            sql_type = {INT: "BIGINT", TEXT: "TEXT", BOOL: "BOOLEAN"}[kind]
            return f"CAST(NULL AS {sql_type})"
        if kind == INT:
            return self.pick("0", "1", "1", "2", "3", "4", "5")
        if kind == TEXT:
            return self.pick("'packer'", "'worker'", "'user'", "'mix'", "''")
        return self.pick("true", "false")

    def column(self, scope, kind):
        fitting = [name for name, own in scope if own == kind]
        return self.pick(*fitting) if fitting else self.literal(kind)

    def value(self, scope, kind, depth=1):
        if kind == BOOL and depth > 0 and self.chance(0.6):
            return f"({self.condition(scope, depth - 1)})"
        if depth == 0 or kind in (BOOL, LIST) or self.chance(0.6):
            return self.column(scope, kind)
        one, other = (self.value(scope, kind, depth - 1) for _ in range(2))
        forms = [
            f"coalesce({one}, {self.literal(kind)})",
            f"nullif({one}, {other})",
            f"CASE WHEN {self.condition(scope, 0)} THEN {one} END",
            f"CASE WHEN {self.condition(scope, 0)} THEN {one} ELSE {other} END",
        ]
        if kind == INT:
            forms += [f"({one} % 3)", f"({one} + {other})", f"({one} - 1)"]
            forms += [f"({one} * 2)", f"(- {one})"]
            forms += [f"length({self.column(scope, TEXT)})"]
        else:
            forms += [f"substr({one}, 1, 2)", f"({one} || {other})"]
        return self.pick(*forms)

    def condition(self, scope, depth=1, subqueries=False):
        if depth > 0 and self.chance(0.5):
            one, other = (self.condition(scope, depth - 1, subqueries) for _ in "ab")
            return self.pick(
                f"{one} AND {other}",
                f"{one} OR {other}",
                f"({one} OR {other})",
                f"NOT ({one})",
                f"NOT {one}",
                f"({one}) IS NULL",
                f"({one}) IS NOT TRUE",
            )
        if subqueries and self.chance(0.7):
            return self.subquery_test(scope)
        kind = self.pick(INT, INT, TEXT)
        one = self.column(scope, kind)
        other = self.pick(self.column(scope, kind), self.literal(kind))
        return self.pick(
            f"{one} {self.pick(*COMPARISONS)} {other}",
            f"{one} {self.pick(*COMPARISONS)} {other}",
            f"{one} IS {self.pick('', 'NOT ')}NULL",
            f"{one} IS {self.pick('', 'NOT ')}DISTINCT FROM {other}",
            f"{one} {self.pick('', 'NOT ')}IN ({other}, {self.literal(kind)})",
            f"{one} BETWEEN {self.literal(kind)} AND {other}",
            self.column(scope, BOOL),
        )

    def subquery(self, outer, selected, equal_only=False, rest=""):
        """`selected` makes the subquery's column from its scope."""
        make = self.joined if self.chance(0.2) else self.table
        source, scope = make(self.pick(0, 0, 1))[:2]
        tests = [self.condition(scope, 0)] if self.chance(0.3) else []
        # A bare USING column of the outer row is hidden by any inner column of its name.
        inner = {name.split(".")[-1] for name, _ in scope}
        outer = [it for it in outer if "." in it[0] or it[0] not in inner]
        for _ in range(self.pick(0, 0, 1, 1, 2) if outer else 0):
            kind = self.pick(INT, INT, TEXT)
            operator = "=" if equal_only else self.pick("=", "=", "<", "<>")
            own, theirs = self.value(scope, kind), self.column(outer, kind)
            tests.append(f"{own} {operator} {theirs}")
        where = f" WHERE {' AND '.join(tests)}" if tests else ""
        return f"(SELECT {selected(scope)} FROM {source}{where}{rest})"

    def total(self, outer, kind):
        having = f" HAVING count(*) {self.pick('= 0', '> 1', '< 2')}"
        having = having if self.chance(0.2) else ""
        return self.subquery(outer, lambda it: self.aggregate(it, kind), True, having)

    def scalar(self, outer):
        if self.chance(0.2):
            return self.subquery(
                [], lambda it: self.value(it, INT), rest=" ORDER BY 1 LIMIT 1"
            )
        return self.total(outer, INT)

    def subquery_test(self, scope):
        kind = self.pick(INT, INT, TEXT)
        tested, negation = self.column(scope, kind), self.pick("", "NOT ")
        distinct = self.pick("", "", "DISTINCT ")
        if self.chance(0.15):
            rows = self.total(scope, kind)
        else:
            rows = self.subquery(scope, lambda it: distinct + self.value(it, kind))
        form = self.pick("in", "in", "exists", "quantified", "scalar")
        if form == "in":
            return f"{tested} {negation}IN {rows}"
        if form == "exists":
            return f"{negation}EXISTS {rows}"
        operator = self.pick(*COMPARISONS)
        if form == "quantified":
            return f"{tested} {operator} {self.pick('ANY', 'ALL')} {rows}"
        return f"{self.column(scope, INT)} {operator} {self.scalar(scope)}"

    def aggregate(self, scope, kind, may_be_distinct=True):
        value = self.value(scope, kind)
        forms = [f"min({value})", f"max({value})"]
        if kind == INT:
            counted = self.value(scope, self.pick(INT, TEXT))
            forms += ["count(*)", f"count({counted})", f"sum({value})"]
            if may_be_distinct:
                forms += [f"count(DISTINCT {counted})", f"sum(DISTINCT {value})"]
        only = f" FILTER (WHERE {self.condition(scope, 0)})" if self.chance(0.2) else ""
        return self.pick(*forms) + only

    def sort_keys(self, references):
        directions = ["", " DESC", " NULLS FIRST", " DESC NULLS FIRST"]
        return ", ".join(name + self.pick(*directions) for name in references)

    # Tables.

    def base(self):
        table = self.pick("samples", "samples", *TABLES)
        kinds = [INT, INT, TEXT] + self.some([BOOL, LIST, INT], 0, 2)
        items = [
            (self.pick(*TABLES[table][kind]), kind)
            for kind in kinds
            if kind in TABLES[table]
        ]
        items = [
            (f"{name} % 4" if kind == INT and self.chance(0.5) else name, kind)
            for name, kind in items
        ]
        column, step = THINNING.get(table, ("position", 1))
        rest = self.random.randrange(step)
        return self.select(items, f" FROM {table} WHERE {column} % {step} = {rest}")

    def values(self):
        kinds = [INT, INT, TEXT]
        rows = [
            f"({', '.join(self.literal(kind) for kind in kinds)})"
            for _ in range(self.random.randint(1, 6))
        ]
        source = f" FROM (VALUES {', '.join(rows)}) v(c0, c1, c2)"
        return self.select([(f"c{at}", it) for at, it in enumerate(kinds)], source)

    def select(self, items, rest, distinct=""):
        """Names come from a small pool, so that tables share some."""
        columns = []
        for position, (_, kind) in enumerate(items):
            free = [it for it in NAMES[kind] if (it, kind) not in columns]
            columns.append((self.pick(*free) if free else f"x{position}{kind}", kind))
        listed = ", ".join(f"{it[0]} AS {own[0]}" for it, own in zip(items, columns))
        return Relation(f"SELECT {distinct}{listed}{rest}", columns)

    def table(self, depth):
        """One item of FROM, and its scope."""
        relation, alias = self.relation(depth), self.alias()
        source = f"({relation.sql})"
        if self.chance(0.15):
            source = f"w{len(self.with_tables)}"
            self.with_tables.append(f"{source} AS ({relation.sql})")
        scope = [(f"{alias}.{name}", kind) for name, kind in relation.columns]
        return f"{source} {alias}", scope

    def joined(self, depth):
        """A FROM with joins, its scope, and the names that `*` gives."""
        sql, scope = self.table(depth)
        shown = [(name.split(".")[1], kind) for name, kind in scope]
        for _ in range(self.pick(1, 1, 2)):
            right, right_scope = self.table(depth if self.chance(0.3) else 0)
            own = [(name.split(".")[1], kind) for name, kind in right_scope]
            common = [column for column in own if column in shown]
            keys = [it for it in common if shown.count(it) == 1 and it[1] != LIST]
            join = self.pick(*JOINS)
            if keys and self.chance(0.55):
                is_natural = keys == common and self.chance(0.2)
                keys = keys if is_natural else self.some(keys, 1, 2)
                listed = ", ".join(name for name, _ in keys)
                sql += (
                    f" NATURAL {join} {right}"
                    if is_natural
                    else f" {join} {right} USING ({listed})"
                )
                shown += [column for column in own if column not in keys]
                scope = scope + right_scope + keys
            else:
                kind = self.pick(INT, INT, TEXT)
                qualified = [column for column in scope if "." in column[0]]
                operator = self.pick("=", "=", "=", "<", "IS NOT DISTINCT FROM")
                on = f"{self.column(qualified, kind)} {operator} {self.column(right_scope, kind)}"
                if self.chance(0.3):
                    on += f" {self.pick('AND', 'AND', 'OR')} {self.condition(qualified + right_scope, 0, self.chance(0.1))}"
                if self.chance(0.15):
                    sql += f" {self.pick('SEMI', 'ANTI')} JOIN {right} ON {on}"
                    continue
                sql += f" {join} {right} ON {on}"
                shown += own
                scope = scope + right_scope
        return sql, [it for it in scope if "." in it[0] or shown.count(it) == 1], shown

    def source(self, depth):
        """FROM and perhaps WHERE, and the scope."""
        sql, scope = (self.joined if self.chance(0.4) else self.table)(depth)[:2]
        if self.chance(0.07):
            selected = self.pick(self.value, self.aggregate)
            is_having = selected == self.aggregate and self.chance(0.2)
            having = " HAVING count(*) < 2" if is_having else ""
            rows = self.subquery(
                scope, lambda it: f"{selected(it, INT)} AS v", True, having
            )
            alias, join = self.alias(), self.pick("JOIN", "LEFT JOIN")
            sql += f" {join} LATERAL {rows} {alias} ON true"
            scope = [*scope, (f"{alias}.v", INT)]
        if self.chance(0.5):
            sql += f" WHERE {self.condition(scope, 2, self.chance(0.4))}"
        return f" FROM {sql}", scope

    # Queries.

    def relation(self, depth):
        if depth == 0:
            return self.values() if self.chance(0.3) else self.base()
        forms = [self.plain, self.plain, self.grouped, self.grouped, self.windowed]
        forms += [self.set_operation, self.unnested, self.limited, self.star]
        return self.pick(*forms)(depth - 1)

    def items(self, scope, kinds=None):
        kinds = kinds or [INT] + self.some([INT, TEXT, TEXT, BOOL], 1, 2)
        # DataFusion has taken a constant to stay so after outer joins.
        return [
            (self.value([] if self.chance(0.1) else scope, kind), kind)
            for kind in kinds
        ]

    def plain(self, depth, kinds=None):
        rest, scope = self.source(depth)
        items = self.items(scope, kinds)
        if self.chance(0.15):
            items[0] = (self.scalar(scope), INT)
        return self.select(items, rest, "DISTINCT " if self.chance(0.25) else "")

    def star(self, depth):
        sql, _, shown = self.joined(depth)
        if len(set(shown)) < len(shown):
            return self.plain(depth)
        return Relation(f"SELECT * FROM {sql}", shown)

    def grouped(self, depth):
        rest, scope = self.source(depth)
        by_name = {it[0].split(".")[-1]: it for it in scope if it[1] != LIST}
        keys = self.some(list(by_name.values()), 0, 3)
        names = [name for name, _ in keys]
        kinds = [INT] + self.some([INT, TEXT], 0, 1)
        items = keys + [(self.aggregate(scope, kind), kind) for kind in kinds]
        if self.chance(0.2):
            items.append((self.literal(INT), INT))
        listed = ", ".join(names)
        if keys and self.chance(0.35):
            sets = [f"({', '.join(self.some(names, 0, 2))})" for _ in range(2)]
            sets = f"GROUPING SETS (({listed}), {', '.join(sets)})"
            rest += " GROUP BY " + self.pick(
                f"ROLLUP ({listed})", f"CUBE ({listed})", sets
            )
            if self.chance(0.3):
                items.append((f"grouping({names[0]})", INT))
        elif keys:
            positions = ", ".join(str(1 + at) for at in range(len(keys)))
            rest += f" GROUP BY {self.pick(listed, positions, 'ALL')}"
            if self.chance(0.15) and "ALL" not in rest[-3:] and rest.endswith(listed):
                del items[0]
        if self.chance(0.25):
            operator = self.pick(*COMPARISONS)
            rest += f" HAVING count(*) {operator} {self.literal(INT)}"
        return self.select(items, rest, "DISTINCT " if self.chance(0.1) else "")

    def windowed(self, depth):
        source, scope = self.table(depth)
        scope = [column for column in scope if column[1] != LIST]
        names = [name for name, _ in scope]
        parts = ", ".join(self.some(names, 0, 2))
        partition = f"PARTITION BY {parts} " if parts else ""
        # Rows that tie in every column are the same, so it does not matter which gets which value.
        total = f"ORDER BY {self.sort_keys(self.random.sample(names, len(names)))}"
        partial = f"ORDER BY {self.sort_keys(self.some(names, 1, 2))}"
        value, summary = self.column(scope, INT), self.aggregate(scope, INT, False)
        frame = self.pick(
            "BETWEEN 1 PRECEDING AND 1 FOLLOWING",
            "BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW",
            "BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
            "BETWEEN 2 PRECEDING AND 1 PRECEDING",
        )
        nulls = self.pick("", "", " IGNORE NULLS")
        function, window = self.pick(
            ("row_number()", total),
            (self.pick("rank()", "dense_rank()"), partial),
            ("ntile(3)", total),
            (f"{self.pick('lag', 'lead')}({value}{nulls})", total),
            (f"{self.pick('first', 'last')}_value({value}{nulls})", total),
            (f"last_value({value}{nulls})", f"{total} ROWS {frame}"),
            (summary, self.pick("", partial)),
            (summary, f"{total} ROWS {frame}"),
            (summary, f"{partial} GROUPS {frame}"),
            (summary, f"ORDER BY {self.sort_keys([value])} RANGE {frame}"),
        )
        rest, over = f" FROM {source}", f"({partition}{window})"
        if self.chance(0.2) and partition and window:
            rest, over = f"{rest} WINDOW w AS ({partition})", f"(w {window})"
        if self.chance(0.2):
            rest += f" QUALIFY {function} OVER {over} <= 2"
            return self.select(scope, rest)
        return self.select(scope + [(f"{function} OVER {over}", INT)], rest)

    def set_operation(self, depth):
        kinds = [INT] + self.some([INT, TEXT, BOOL], 0, 2)
        first = self.plain(depth, kinds)
        sql = first.sql
        for _ in range(self.pick(1, 1, 2)):
            operation = self.pick("UNION", "EXCEPT", "INTERSECT")
            sql += f" {operation}{self.pick('', ' ALL')} {self.plain(0, kinds).sql}"
        return Relation(sql, first.columns)

    def unnested(self, depth):
        source, scope = self.table(depth)
        key, kind = self.column(scope, INT), self.pick(INT, TEXT)
        lists = [name for name, own in scope if own == LIST]
        if lists and self.chance(0.5):
            items = [(key, INT), (f"unnest({lists[0]})", TEXT)]
            return self.select(items, f" FROM {source}")
        gathered = f"array_agg({self.value(scope, kind)})"
        items = [("g", INT), ("unnest(items)", kind)]
        inner = f"SELECT {key} AS g, {gathered} AS items FROM {source} GROUP BY 1"
        distinct = "DISTINCT " if self.chance(0.2) else ""
        return self.select(items, f" FROM ({inner}) gathered", distinct)

    def ordered(self, relation):
        positions = [str(1 + at) for at in range(len(relation.columns))]
        keys = self.sort_keys(self.random.sample(positions, len(positions)))
        return f"{relation.sql} ORDER BY {keys}"

    def limited(self, depth):
        relation = self.pick(self.plain, self.grouped, self.set_operation)(depth)
        cut = f" LIMIT {self.pick(0, 1, 3, 10)}{self.pick('', '', ' OFFSET 2')}"
        return Relation(self.ordered(relation) + cut, relation.columns)

    def over_a_whole_table(self):
        """Subqueries and sums with no alias or projection between them and the scan."""
        table = self.pick("samples", "samples", "switches", "threads")
        kinds = [kind for kind in TABLES[table] if kind != LIST]
        scope = [(name, kind) for kind in kinds for name in TABLES[table][kind]]
        kind = self.pick(INT, INT, TEXT)
        column, step = THINNING[table]
        inner = f"{column} % {step * 3} = 0 AND {self.condition(scope, 0)}"
        test = self.pick(
            "IN", "NOT IN", *(f"{it} {self.pick('ANY', 'ALL')}" for it in COMPARISONS)
        )
        rows = f"(SELECT {self.column(scope, kind)} FROM {table} WHERE {inner})"
        where = f"{self.column(scope, kind)} {test} {rows}"
        where = self.pick(
            where, f"{where} OR {self.condition(scope, 0)}", self.condition(scope, 2)
        )
        total = self.pick("count(*)", self.aggregate(scope, INT))
        if table == "samples":
            total = self.pick(total, "sum(period) + 1", "count(DISTINCT ip >> 12)")
        key = self.pick(*scope)
        sql = f"SELECT {total}, {key[0]} FROM {table} WHERE {where} GROUP BY 2"
        return Relation(sql, [("total", INT), key])

    def query(self):
        """The SQL, and whether the order of its rows is fixed."""
        depth = self.pick(1, 1, 2, 2, 3)
        relation = (
            self.over_a_whole_table() if self.chance(0.1) else self.relation(depth)
        )
        has_list = any(kind == LIST for _, kind in relation.columns)
        can_order = " LIMIT " not in relation.sql[-20:] and not has_list
        is_ordered = can_order and self.chance(0.3)
        sql = self.ordered(relation) if is_ordered else relation.sql
        named = f"WITH {', '.join(self.with_tables)} " if self.with_tables else ""
        return named + sql, is_ordered
