"""The program that a SparkApplication runs."""

from envelope_engine.cli.main import main

main()
