"""Two settings of columns, which only PostgreSQL has. Neither rewrites a row."""

from django.db import migrations


def plan_alike_for_every_run(apps, schema_editor):
    """As runs.0009 does for candidates: a run that is newer than the statistics is taken to have one row."""
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute(
            "ALTER TABLE factor_agent_trial ALTER campaign_id TYPE bigint, ALTER campaign_id SET STATISTICS 0"
        )


def compress_with_lz4(apps, schema_editor):
    """The default method is several times slower to write. A server may be built without this one."""
    if schema_editor.connection.vendor != "postgresql":
        return
    with schema_editor.connection.cursor() as cursor:
        cursor.execute("SELECT 'lz4' = ANY(enumvals) FROM pg_settings WHERE name = 'default_toast_compression'")
        if cursor.fetchone() == (True,):
            for table in ("factor_agent_line", "factor_agent_document"):
                schema_editor.execute(f"ALTER TABLE {table} ALTER text SET COMPRESSION lz4")


class Migration(migrations.Migration):
    dependencies = [("factor_agent", "0002_initial")]

    operations = [
        migrations.RunPython(plan_alike_for_every_run, migrations.RunPython.noop),
        migrations.RunPython(compress_with_lz4, migrations.RunPython.noop),
    ]
