"""mosec with no validation. /one batches requests; /alone does not, which gives its best latency."""

import common
import orjson
from mosec import Runtime, Server, Worker


class Base(Worker):
    def __init__(self):
        super().__init__()
        self.run_model = common.load()

    def deserialize(self, data):
        return orjson.loads(data)

    def serialize(self, data):
        return orjson.dumps(data)


class One(Base):
    def forward(self, rows):
        return common.answers(self.run_model(common.encode(rows)))


class Alone(One):
    def forward(self, row):
        return super().forward([row])[0]


class Many(Base):
    def forward(self, body):
        return {"predictions": common.answers(self.run_model(common.encode(body["customers"])))}


if __name__ == "__main__":
    server = Server()
    batched = Runtime(One, max_batch_size=32, max_wait_time=1)
    server.register_runtime({"/one": [batched], "/alone": [Runtime(Alone)], "/many": [Runtime(Many)]})
    server.run()
