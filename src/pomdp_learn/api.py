"""The public names, which are reached as `pomdp_learn.NAME`."""

from pomdp_learn.core.errors import LimitError, PomdpError, PomdpWarning, StoppedError
from pomdp_learn.core.estimate import Estimate
from pomdp_learn.core.model import Model
from pomdp_learn.core.policy import BeliefPolicy, Controller, Policy
from pomdp_learn.evaluation.dispatch import evaluate
from pomdp_learn.evaluation.exchange import convert, load, save
from pomdp_learn.evaluation.homing import diagnose
from pomdp_learn.formats.log_reader import read_log
from pomdp_learn.formats.log_writer import write_log
from pomdp_learn.formats.pomdp_reader import read_pomdp
from pomdp_learn.formats.pomdp_writer import write_pomdp
from pomdp_learn.learners.homing.settings import HomingSearch, HomingTree
from pomdp_learn.learners.latent.settings import Latent
from pomdp_learn.learners.rpr.settings import RPR, DualRPR
from pomdp_learn.report.drawing import draw
from pomdp_learn.report.text import describe
from pomdp_learn.running.distilling import distil
from pomdp_learn.running.environment import make
from pomdp_learn.training.agent import Agent
from pomdp_learn.training.fitting import fit
from pomdp_learn.training.learning import learn, resume
from pomdp_learn.training.run import Run
from pomdp_learn.training.simulating import simulate
from pomdp_learn.training.solving import solve
from pomdp_learn.training.studies.running import compare, reproduce

__all__ = [
    "Agent",
    "BeliefPolicy",
    "Controller",
    "DualRPR",
    "Estimate",
    "HomingSearch",
    "HomingTree",
    "Latent",
    "LimitError",
    "Model",
    "Policy",
    "PomdpError",
    "PomdpWarning",
    "RPR",
    "Run",
    "StoppedError",
    "compare",
    "convert",
    "describe",
    "diagnose",
    "distil",
    "draw",
    "evaluate",
    "fit",
    "learn",
    "load",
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
