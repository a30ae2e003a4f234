"""Estimators for scikit-learn, over the same library as the commands."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "spikecli's estimators need the extra 'sklearn': pip install 'spikecli[sklearn]'"
    ) from error
