import zlib

from django.db import migrations

import ideasearch.fields


def deflate(apps, schema_editor):
    files = apps.get_model("ideasearch", "OriginalFile").objects
    for pk in list(files.values_list("pk", flat=True)):
        file = files.filter(pk=pk)
        file.update(content=zlib.compress(file.values_list("content", flat=True).get(), 1))


class Migration(migrations.Migration):
    dependencies = [("ideasearch", "0002_initial")]

    operations = [
        migrations.RunPython(deflate),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("originalfile", "content", ideasearch.fields.DeflatedField())
            ]
        ),
    ]
