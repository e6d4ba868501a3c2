"""The `sparkml` deriver."""

from pathlib import Path

from pyspark.ml import PipelineModel
from pyspark.sql import DataFrame

from envelope_engine.core.errors import RunError
from envelope_engine.sdk.context import Context
from envelope_engine.sdk.derivers import Deriver
from envelope_engine.spec.options.derivers import SparkMlOptions


class SparkMLDeriver(Deriver[SparkMlOptions]):
    def derive(self, context: Context) -> DataFrame:
        folder = Path(self.options.saved_model).resolve()
        if not (folder / "metadata").is_dir():
            raise RunError(f"{self.options.saved_model} is not the folder of a saved PipelineModel")
        return (
            PipelineModel.read().session(context.spark).load(str(folder)).transform(context.rows_of(self.options.step))
        )
