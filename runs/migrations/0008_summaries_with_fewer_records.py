from django.db import migrations


def drop_summaries(apps, schema_editor):
    """Workers make them again, in their new form."""
    database = schema_editor.connection.alias
    apps.get_model("runs", "Summary").objects.using(database).all().delete()
    apps.get_model("runs", "Run").objects.using(database).update(summarised=0)


class Migration(migrations.Migration):
    dependencies = [("runs", "0007_one_count_of_rewrites")]

    operations = [migrations.RunPython(drop_summaries, drop_summaries)]
