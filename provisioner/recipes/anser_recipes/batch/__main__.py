"""python -m anser_recipes.batch --data=PATH [--format=F] [--keep=COLUMN]... [--rows-per-request=N]"""

import argparse
import os
import signal
import sys
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from anser_recipes import source
from anser_recipes.batch.chat import Chat
from anser_recipes.batch.data import Data
from anser_recipes.batch.gateway import Gateway, Stopped
from anser_recipes.batch.infer import Infer
from anser_recipes.batch.json_results import JsonResults
from anser_recipes.batch.pipeline import Pipeline
from anser_recipes.batch.report import Report, Writer
from anser_recipes.errors import BadInput
from anser_recipes.job import say

BATCHED_ROWS_PER_REQUEST = 64


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--format", choices=["jsonl", "parquet"])
    parser.add_argument("--keep", action="append", default=[])
    parser.add_argument("--rows-per-request", type=int)
    return parser.parse_args()


def open_results(path: Path, data: Data) -> Writer:
    if path.suffix == ".jsonl":
        return JsonResults(path)
    from anser_recipes.batch.parquet_results import ParquetResults

    return ParquetResults(path, data.column_types())


def run(options: argparse.Namespace, scratch: Path) -> str | None:
    """Returns why the job has failed, if it has."""
    if "error" in options.keep:
        raise BadInput("a column named 'error' cannot be kept, as the results have their own")
    data = Data(source.fetch(options.data, scratch))
    data.check_columns(options.keep)
    path = Path(os.environ["ANSER_OUTPUT"], f"results.{options.format or data.format}")
    gateway = Gateway()
    signal.signal(signal.SIGTERM, lambda *_: gateway.abandon("the job was stopped"))
    with closing(open_results(path, data)) as writer, suppress(Stopped):
        report, greeting = Report(writer), gateway.greeting()
        task = Chat(gateway, greeting) if greeting["openai"] else Infer(gateway, greeting)
        rows = options.rows_per_request or (BATCHED_ROWS_PER_REQUEST if greeting["batched"] else 1)
        try:
            Pipeline(gateway, task, report, options.keep, rows).run(data.rows(task.inputs, options.keep))
        finally:
            say(f"{path.name} has {report.summary()}")
    if gateway.stop_cause or report.rows > report.failed:
        return gateway.stop_cause
    if not report.rows:
        raise BadInput(f"{options.data} has no rows")
    return f"no row succeeded; {report.first_error}"


def main() -> int:
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    code = 1
    try:
        with TemporaryDirectory(prefix="anser-batch-") as scratch:
            failure = run(parse_arguments(), Path(scratch))
    except BadInput as error:
        failure, code = str(error), 2
    except ModuleNotFoundError as error:
        failure, code = f"Parquet and S3 need {error.name}, which the job's image or environment lacks", 2
    if failure is None:
        return 0
    print("error:", *failure.splitlines(), file=sys.stderr)
    return code


if __name__ == "__main__":
    sys.exit(main())
