"""A small database/ in IdeaSearch's layout, for a loopback station to deliver."""

import io
import json
import tarfile


def files(count):
    """One seed and `count - 1` ideas, each better than the last."""
    names = [f"idea_{number}.idea" for number in range(count)]
    sheet = {
        name: {
            "score": float(number),
            "source": f"由 stub(T=1.00) 阅读 {names[number - 1]}({number - 1:.2f}) 后生成"
            if number
            else "Read during initialization",
            "level": number,
        }
        for number, name in enumerate(names)
    }
    ideas = {f"ideas/backup/{name}": str(number).encode() for number, name in enumerate(names)}
    return ideas | {"ideas/backup/score_sheet_backup.json": json.dumps(sheet).encode()}


def succeed(station, job, count):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, content in files(count).items():
            member = tarfile.TarInfo(f"database/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    verdict = {"success": True, "best_score": count - 1, "best_idea": str(count - 1)}
    station.succeed(job, archive=packed.getvalue(), log=job.log, result=json.dumps(verdict))
