"""The recipe logistic-regression."""

from anser_recipes.job import Job
from anser_recipes.options import LogisticRegression
from anser_recipes.tabular import linear, steps


def train(job: Job, options: LogisticRegression) -> None:
    data = steps.load(job, options, "classification")
    model = linear.fit(
        data.training, data.target, options.l2, options.iterations, job.checkpoint("linear.npz")
    )
    steps.publish(job, data, model)
