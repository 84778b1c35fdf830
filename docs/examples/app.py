"""An application that needs nothing but the Secret of its CassandraRole, mounted as a folder."""

import ssl
import sys
from pathlib import Path

from cassandra import ConsistencyLevel
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile, Session
from cassandra.policies import DCAwareRoundRobinPolicy, ExponentialReconnectionPolicy


def connect(folder: Path, outside: bool = False) -> Session:
    secret = {file.name: file.read_text() for file in folder.iterdir() if file.is_file()}
    profile = ExecutionProfile(
        load_balancing_policy=DCAwareRoundRobinPolicy(secret["datacenter"]),
        consistency_level=ConsistencyLevel.LOCAL_QUORUM,
    )
    cluster = Cluster(
        secret["externalHosts" if outside else "hosts"].split(","),
        port=int(secret["port"]),
        auth_provider=PlainTextAuthProvider(secret["username"], secret["password"]),
        ssl_context=ssl.create_default_context(cadata=secret["ca.crt"]),
        # Pods change their addresses, so every node's certificate has this one name.
        ssl_options={"server_hostname": secret["serverName"]},
        execution_profiles={EXEC_PROFILE_DEFAULT: profile},
        reconnection_policy=ExponentialReconnectionPolicy(1, 8, max_attempts=None),
        protocol_version=4,
    )
    return cluster.connect()


if __name__ == "__main__":
    session = connect(Path(sys.argv[1]))
    session.execute("INSERT INTO orders.items (id, name) VALUES (%s, %s)", (1, "first order"))
    print(session.execute("SELECT name FROM orders.items WHERE id = 1").one().name)
