"""As runs.0009 does for candidates: PostgreSQL takes a run that is newer than its statistics to have one row."""

from django.db import migrations


def keep_no_statistics(apps, schema_editor):
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute(
            "ALTER TABLE factor_agent_trial ALTER campaign_id TYPE bigint, ALTER campaign_id SET STATISTICS 0"
        )


class Migration(migrations.Migration):
    dependencies = [("factor_agent", "0002_initial")]

    operations = [migrations.RunPython(keep_no_statistics, migrations.RunPython.noop)]
