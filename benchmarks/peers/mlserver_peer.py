"""MLServer, in process. It is sent numbers that the client has already encoded."""

import common
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Churn(MLModel):
    async def load(self):
        self.run_model = common.load()
        return True

    async def predict(self, request):
        p = self.run_model(NumpyCodec.decode_input(request.inputs[0]))
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("p", p)])
