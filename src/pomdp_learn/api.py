"""The public names, which are reached as `pomdp_learn.NAME`."""

from pomdp_learn.core.errors import LimitError, PomdpError, PomdpWarning, StoppedError
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.evaluation.comparison import Comparison
from pomdp_learn.evaluation.homing import diagnose
from pomdp_learn.formats.log_reader import read_log
from pomdp_learn.formats.log_writer import write_log
from pomdp_learn.formats.pomdp_reader import read_pomdp
from pomdp_learn.formats.pomdp_writer import write_pomdp
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.learners.homing.settings import HomingSearch, HomingTree
from pomdp_learn.learners.latent.settings import Latent
from pomdp_learn.learners.rpr.settings import RPR, DualRPR
from pomdp_learn.models.model import Model
from pomdp_learn.planning.distilling import distil
from pomdp_learn.policies.policy import BeliefPolicy, Controller, Policy
from pomdp_learn.report import notebook  # noqa: F401 (it registers how objects show themselves)
from pomdp_learn.report.drawing import draw
from pomdp_learn.report.text import describe
from pomdp_learn.running.environment import make
from pomdp_learn.studies.comparing import compare, reproduce
from pomdp_learn.workflows.advising import advise
from pomdp_learn.workflows.agent import Agent
from pomdp_learn.workflows.decoding import decode
from pomdp_learn.workflows.evaluating import evaluate
from pomdp_learn.workflows.explaining import explain
from pomdp_learn.workflows.files import convert, save
from pomdp_learn.workflows.fitting import fit
from pomdp_learn.workflows.learning import learn, resume
from pomdp_learn.workflows.run import Run
from pomdp_learn.workflows.saved_run import load, load_run
from pomdp_learn.workflows.simulating import simulate
from pomdp_learn.workflows.solving import solve
from pomdp_learn.workflows.watching import Progress

__all__ = [
    "Agent",
    "BeliefPolicy",
    "Comparison",
    "Controller",
    "DualRPR",
    "Estimate",
    "HiddenModel",
    "HomingSearch",
    "HomingTree",
    "Latent",
    "LimitError",
    "Model",
    "Policy",
    "PomdpError",
    "PomdpWarning",
    "Progress",
    "RPR",
    "Run",
    "StoppedError",
    "advise",
    "compare",
    "convert",
    "decode",
    "describe",
    "diagnose",
    "distil",
    "draw",
    "evaluate",
    "explain",
    "fit",
    "learn",
    "load",
    "load_run",
    "make",
    "read_log",
    "read_pomdp",
    "reproduce",
    "resume",
    "save",
    "simulate",
    "solve",
    "write_log",
    "write_pomdp",
]
