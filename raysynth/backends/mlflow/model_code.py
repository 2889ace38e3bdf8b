"""MLflow stores this file with a registered model, and runs it to load one. Nothing is pickled."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

import raysynth


class SyntheticSurvey(PythonModel):
    """`predict` takes one row with the column `rows`, and optionally `seed`."""

    def load_context(self, context: Any) -> None:
        self.synthesizer = raysynth.load(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        if len(model_input) != 1:
            raise raysynth.InputError("give one row, with the column rows and optionally seed")
        (request,) = model_input.to_dict("records")
        seed = request.get("seed")
        return self.synthesizer.sample(int(request["rows"]), None if pd.isna(seed) else int(seed))


set_model(SyntheticSurvey())
