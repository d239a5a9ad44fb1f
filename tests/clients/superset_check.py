"""Uses a server through Superset's own API, as SQL Lab and a chart would. Usage: superset_check.py PERFQL

It records a profile, so run it as root, which also gives kernel addresses. It needs:
pip install 'apache-superset==6.1.*' rich cachetools flask-caching==2.3.1 flightsql-dbapi
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
KERNEL_ADDRESS = 0xFFFFFFFFFFFFFF01


def start_superset(home):
    (home / "config.py").write_text(
        (HERE / "superset_config.py").read_text()
        + "SECRET_KEY = 'made up, and only for this check'\nWTF_CSRF_ENABLED = False\n"
    )
    os.environ.update(SUPERSET_HOME=str(home), SUPERSET_CONFIG_PATH=str(home / "config.py"))
    from superset.app import create_app

    app = create_app()
    with app.app_context():
        from superset import appbuilder, db, security_manager

        appbuilder.sm.user_model.metadata.create_all(db.engine)
        appbuilder.add_permissions(update_perms=True)
        security_manager.sync_role_definitions()
        admin = security_manager.find_role("Admin")
        security_manager.add_user("admin", "", "", "admin@example.com", admin, "admin")
        db.session.commit()
    client = app.test_client()
    login = {"username": "admin", "password": "admin", "provider": "db"}
    token = client.post("/api/v1/security/login", json=login).json["access_token"]

    def call(path, **body):
        method = client.post if body else client.get
        reply = method(f"/api/v1/{path}", json=body or None, headers={"Authorization": f"Bearer {token}"})
        assert reply.status_code < 300, (path, body, reply.status_code, reply.text[:1000])
        return reply.json

    return call


def check(call, address):
    url = f"datafusion://{address}?insecure=true&unsigned=decimal"
    database = call("database/", database_name="perfql", sqlalchemy_uri=url)["id"]

    def query(sql):
        return call("sqllab/execute/", database_id=database, schema="public", sql=sql)["data"]

    tables = call(f"database/{database}/tables/?q=(schema_name:public)")["result"]
    assert "samples" in [table["value"] for table in tables]
    count = query("SELECT count(*) AS n FROM samples")[0]["n"]
    assert len(query("SELECT * FROM samples")) == count > 0
    assert query("SELECT * FROM profiles")[0]["profile"].endswith("perf.data")
    shown = query(f"SELECT ip, comm FROM samples UNION ALL SELECT {KERNEL_ADDRESS}, 'k' ORDER BY 1 DESC")
    assert int(shown[0]["ip"]) == KERNEL_ADDRESS, shown[0]

    dataset = call("dataset/", database=database, schema="public", table_name="samples")["id"]
    axis = {"columnType": "BASE_AXIS", "label": "second", "sqlExpression": "timestamp", "timeGrain": "PT1S"}
    chart = {
        "columns": [axis, "comm"],
        "metrics": ["count"],
        "time_range": "2000-01-01 : 2100-01-01",
        "granularity": "timestamp",
    }
    points = call("chart/data", datasource={"id": dataset, "type": "table"}, queries=[chart])["result"][0]["data"]
    assert sum(point["count"] for point in points) == count, json.dumps(points)
    assert all(point["second"] % 1000 == 0 for point in points), json.dumps(points)


def main():
    with tempfile.TemporaryDirectory() as home:
        profile = Path(home) / "perf.data"
        work = ["timeout", "2", "dd", "if=/dev/zero", "of=/dev/null"]
        subprocess.run([sys.argv[1], "record", "-g", "-F", "200", "-o", profile, "--", *work], check=False)
        command = [sys.argv[1], "serve", profile, "--listen", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                address = server.stderr.readline().split("://")[1].strip()
                check(start_superset(Path(home)), address)
            finally:
                server.kill()
    print("SQL Lab and a chart with a time grain work.")


main()
