import json
from dataclasses import asdict

from triagewatch.commands import options
from triagewatch.output import progress_bars


def evaluate(
    file: options.File,
    model: options.ModelFolder,
    text: options.TextColumns = None,
    label: options.LabelColumn = "label",
    urgency: options.Urgency = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Measure a model against a file's labels."""
    from classifier.serving import Classifier
    from schemas import Scale
    from triagewatch.classifying import FileJob
    from triagewatch.columns import Columns
    from triagewatch.metrics_output import print_metrics, remark_on_rows, remark_on_urgency
    from triagewatch.settings import load_settings

    settings = load_settings(urgency=urgency, threads=threads)
    classifier = Classifier.load(model, settings.threads)
    version, scale = classifier.manifest.version, classifier.manifest.scale
    if settings.urgency:
        scale = Scale.of(scale.classes, settings.urgency)
    with progress_bars() as progress:
        job = FileJob(file, Columns(text, label), progress)
        metrics = job.evaluate(classifier, scale)

    remark_on_rows(job.tally)
    remark_on_urgency(scale, stated=bool(settings.urgency))
    if as_json:
        left_out = {"unlabelled": job.tally.unlabelled, "refused": job.tally.refusals.total()}
        print(json.dumps({"model_version": version, **asdict(metrics), **left_out}))
    else:
        print_metrics(metrics, f"Model {version} on {metrics.cases:,} cases")
