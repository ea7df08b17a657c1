"""The `pomdp-learn` command. Each subcommand imports what it needs, so that --help is quick."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from typing import Any

import click

from pomdp_learn import __version__
from pomdp_learn.cli import deciding, experiments, explaining, inspection, learning, models
from pomdp_learn.cli.printing import warn
from pomdp_learn.core.errors import PomdpError


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="pomdp-learn")
def commands() -> None:
    """Learn a small, readable policy for a system that you can only partly observe.

    A PROBLEM is a built-in name (see info), a .pomdp or POMDPX file, or a Gymnasium id.
    """


for _command in (
    learning.learn,
    learning.fit,
    learning.live,
    inspection.evaluate,
    inspection.show,
    explaining.explain,
    deciding.decode,
    deciding.advise,
    models.info,
    models.solve,
    models.simulate,
    models.convert,
    experiments.compare,
    experiments.reproduce,
):
    commands.add_command(_command)


def main(arguments: list[str] | None = None) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for any worker processes
    atexit.register(gc.freeze)  # collecting the libraries' objects would delay each exit by 0.2 s
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # what its encoding lacks is spelled out
            stream.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("pomdp_learn")
    logger.setLevel(logging.INFO)
    logger.handlers = [_Notices()]
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn(str(message))
        try:
            commands.main(arguments, prog_name="pomdp-learn", standalone_mode=False)
        except click.ClickException as error:
            error.show()
            sys.exit(error.exit_code)
        except click.Abort:
            _stop("interrupted", 130)
        except PomdpError as error:
            _stop(error, 2)
        except OSError as error:
            _stop(f"{error.filename}: {error.strerror}" if error.filename else error, 2)
        except MemoryError:
            _stop("out of memory", 2)


def _stop(message: Any, status: int) -> None:
    warn(str(message), "error")
    sys.exit(status)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)
