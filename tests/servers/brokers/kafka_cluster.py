"""Three Kafka nodes, each both broker and controller, so that any one may be lost."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kafka import KafkaAdminClient

from tests.servers.brokers.kafka_server import KafkaServer
from tests.servers.ports import LOOPBACK, free_port

NODES = 3


class _Node(KafkaServer):
    has_image = False

    def __init__(self, folder: Path, number: int, controller_ports: list[int]) -> None:
        super().__init__(folder)
        self._number, self._controller_ports = number, controller_ports

    def answers(self) -> bool:
        if not super().answers():
            return False
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            return len(admin.describe_cluster()["brokers"]) == NODES

    def _process_properties(self) -> dict[str, str]:
        voters = [f"{n}@{LOOPBACK}:{port}" for n, port in enumerate(self._controller_ports, 1)]
        controller = f"CONTROLLER://{LOOPBACK}:{self._controller_ports[self._number - 1]}"
        return super()._process_properties() | {
            "node.id": str(self._number),
            "controller.quorum.voters": ",".join(voters),
            "listeners": f"CLIENT://{self.address},{controller}",
            "offsets.topic.replication.factor": str(NODES),
        }


class KafkaCluster:
    name = "Kafka"

    def __init__(self, folder: Path) -> None:
        ports = [free_port() for _ in range(NODES)]
        self.nodes = [_Node(folder / str(n), n, ports) for n in range(1, NODES + 1)]
        self.address = ",".join(node.address for node in self.nodes)

    def __enter__(self) -> None:
        try:
            with ThreadPoolExecutor(NODES) as pool:  # none answers until most have started
                list(pool.map(_Node.start, self.nodes))
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        for node in self.nodes:
            node.remove()
