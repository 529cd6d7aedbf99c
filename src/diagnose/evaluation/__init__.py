"""The statistics that any problem may use: scores, intervals, folds, agreement and forecasts."""
