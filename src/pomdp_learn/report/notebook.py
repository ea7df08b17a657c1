"""Importing this lets policies, hidden models and explanations show themselves in a notebook."""

from functools import partial

from pomdp_learn.core.display import as_html
from pomdp_learn.inference.hidden_model import HiddenModel
from pomdp_learn.policies.policy import Policy
from pomdp_learn.report.explanation import Explanation
from pomdp_learn.report.page import model_fragment, policy_fragment, run_fragment

as_html.register(Policy, policy_fragment)
as_html.register(HiddenModel, model_fragment)
as_html.register(Explanation, partial(run_fragment, whole=True))
