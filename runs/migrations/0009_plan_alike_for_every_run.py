"""PostgreSQL takes a run that is newer than its statistics to have one row, and then reads all its rows to
find any. With no statistics of this column, it takes every run to be long, and uses the index that fits."""

from django.db import migrations

TABLES = ("runs_candidate", "runs_modelcall", "runs_shelf")


def keep_no_statistics(apps, schema_editor):
    if schema_editor.connection.vendor == "postgresql":
        for table in TABLES:
            # Setting the type that it has rewrites nothing, and drops the statistics that there are.
            schema_editor.execute(f"ALTER TABLE {table} ALTER run_id TYPE bigint, ALTER run_id SET STATISTICS 0")


class Migration(migrations.Migration):
    dependencies = [("runs", "0008_summaries_with_fewer_records")]

    operations = [migrations.RunPython(keep_no_statistics, migrations.RunPython.noop)]
