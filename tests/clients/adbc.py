"""Uses a server as a notebook would. Usage: adbc.py URL TOKEN [CERTIFICATE]"""

import sys
from pathlib import Path

import pandas
from adbc_driver_flightsql import DatabaseOptions, dbapi

URL, TOKEN, *CERTIFICATE = sys.argv[1:]


def connect(login):
    if CERTIFICATE:
        login[DatabaseOptions.TLS_ROOT_CERTS.value] = Path(CERTIFICATE[0]).read_text()
    return dbapi.connect(URL, db_kwargs=login, autocommit=True)


def query(connection, sql, parameters=None):
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.fetchall()


def refusal(call):
    try:
        call()
    except dbapi.Error as error:
        return str(error)
    raise AssertionError("it was not refused")


def browse_and_read(connection):
    assert connection.adbc_get_info()["vendor_name"] == "perfql"
    assert connection.adbc_get_table_types() == ["TABLE", "VIEW"]
    [catalog] = connection.adbc_get_objects().read_all().to_pylist()
    schema, reports = catalog["catalog_db_schemas"]
    assert "latency" in [table["table_name"] for table in reports["db_schema_tables"]]
    kinds = {
        table["table_name"]: table["table_type"] for table in schema["db_schema_tables"]
    }
    assert (kinds["samples"], kinds["parallelism"]) == ("TABLE", "VIEW")
    for table in schema["db_schema_tables"]:
        name = table["table_name"]
        with connection.cursor() as cursor:
            cursor.execute(f'SELECT * FROM "{name}"')
            rows = cursor.fetch_arrow_table()
        rows.validate(full=True)
        assert rows.column_names == [
            column["column_name"] for column in table["table_columns"]
        ]
        assert rows.schema.types == connection.adbc_get_table_schema(name).types
        assert query(connection, f'SELECT count(*) FROM "{name}"') == [
            (len(rows.to_pandas()),)
        ]
        print("read", name)


def bind(connection):
    sql = "SELECT count(*) FROM samples WHERE profile = ? AND symbol = ? AND time > ?"
    with connection.cursor() as cursor:
        for symbol, after, count in [
            ("parse", 1000, 3),
            ("render", 0, 5),
            (None, 0, 0),
        ]:
            cursor.execute(sql, ("timeline", symbol, after))
            assert cursor.fetchall() == [(count,)]
        assert cursor.adbc_execute_schema("SELECT 1 AS one").names == ["one"]
    assert query(connection, "SELECT $2, $1, $3", (1.5, "it's", True)) == [
        ("it's", 1.5, True)
    ]
    assert query(connection, "SELECT $a - $b", (5, 1)) == [(4,)]
    sql = "SELECT symbol, sum(latency) AS wall FROM samples WHERE profile = 'timeline' GROUP BY 1 ORDER BY 1"
    frame = pandas.read_sql(sql, connection)
    assert frame.to_dict("list") == {
        "symbol": ["parse", "render"],
        "wall": [4000.0, 3000.0],
    }


def warn_and_refuse(connection):
    assert query(
        connection, "SELECT sum(latency) FROM samples WHERE profile = 'calls'"
    ) == [(None,)]
    assert [row[:2] for row in query(connection, "SHOW WARNINGS")] == [
        ("calls", "no_switches")
    ]
    assert "read-only" in refusal(lambda: query(connection, "DROP TABLE samples"))
    assert "token" in refusal(lambda: query(connect({}), "SELECT 1"))
    assert "token" in refusal(
        lambda: query(connect({"username": "me", "password": "no"}), "SELECT 1")
    )


with connect({DatabaseOptions.AUTHORIZATION_HEADER.value: f"Bearer {TOKEN}"}) as bearer:
    browse_and_read(bearer)
with connect({"username": "me", "password": TOKEN}) as basic:
    warn_and_refuse(basic)
    bind(basic)
