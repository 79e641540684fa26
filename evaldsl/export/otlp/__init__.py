"""`--export otlp`: rows as OpenTelemetry traces, and scores for the trackers that receive them."""
