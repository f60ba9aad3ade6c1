from typing import Any

from rest_framework import serializers

from runs import selectors
from runs.finding.notes import annotation_of
from runs.models import Artifact, Candidate, Evaluation, Event, Run
from runs.registries import allowed_actions, backend_of, facts_about


class RunSerializer(serializers.ModelSerializer[Run]):
    url = serializers.SerializerMethodField(help_text="The run's page.")
    team = serializers.CharField()
    created_by = serializers.CharField(allow_null=True)
    candidates = serializers.IntegerField(
        source="candidate_count", help_text="Seeds, repeats and failures too."
    )
    tags = serializers.ListField(child=serializers.CharField())
    seconds_left = serializers.FloatField(allow_null=True)
    actions = serializers.SerializerMethodField(help_text="What its backend allows in this state.")

    class Meta:
        model = Run
        fields = (
            *("id", "name", "url", "team", "backend", "state", "backend_status", "error", "error_type"),
            *("candidates", "valid_count", "planned", "seconds_left", "best_score", "best_number"),
            *("call_count", "prompt_tokens", "completion_tokens", "cost", "unpriced_calls"),
            *("starred", "tags", "note", "archived"),
            *("created_by", "created_at", "ended_at", "revision", "actions"),
        )

    def get_url(self, run: Run) -> str:
        return str(self.context["request"].build_absolute_uri(run.get_absolute_url()))

    def get_actions(self, run: Run) -> list[str]:
        return list(allowed_actions(run))


class RunDetailSerializer(RunSerializer):
    facts = serializers.SerializerMethodField(help_text="What plugins know about it, such as its model.")
    headline = serializers.SerializerMethodField(help_text="How far it is, in its backend's own terms.")
    notices = serializers.SerializerMethodField(help_text="What needs attention now.")

    class Meta(RunSerializer.Meta):
        fields = (*RunSerializer.Meta.fields, "headline", "notices", "facts")  # type: ignore[assignment]

    def get_headline(self, run: Run) -> str:
        return backend_of(run).headline(run)

    def get_notices(self, run: Run) -> list[str]:
        return backend_of(run).notices(run)

    def get_facts(self, run: Run) -> dict[str, str]:
        return {fact.name: fact.value for fact in facts_about(run)}


class CandidateSerializer(serializers.ModelSerializer[Candidate]):
    valid = serializers.BooleanField()
    parents = serializers.ListField(child=serializers.IntegerField())
    starred = serializers.BooleanField(source="notes.starred")
    tags = serializers.ListField(source="notes.tags", child=serializers.CharField())
    note = serializers.CharField(source="notes.note")

    class Meta:
        model = Candidate
        fields = (
            *("id", "number", "score", "valid", "error", "flag", "origin", "edit", "parents"),
            *("island", "generation", "repeat_of", "is_record", "created_at"),
            *("starred", "tags", "note"),
        )

    def to_representation(self, instance: Candidate) -> dict[str, Any]:
        vars(instance)["notes"] = annotation_of(instance)
        return super().to_representation(instance)


class CandidatePageSerializer(serializers.Serializer[Any]):
    count = serializers.IntegerField(allow_null=True, help_text="Null where thousands match a score filter.")
    next = serializers.CharField(allow_null=True)
    previous = serializers.CharField(allow_null=True)
    results = CandidateSerializer(many=True)


class EvaluationSerializer(serializers.ModelSerializer[Evaluation]):
    class Meta:
        model = Evaluation
        fields = (
            "purpose",
            "score",
            "valid",
            "error",
            "feedback",
            "metrics",
            "output",
            "seconds",
            "changes",
            "note",
        )


class CallSerializer(serializers.Serializer[Any]):
    model = serializers.CharField(source="call.model")
    system = serializers.CharField()
    prompt = serializers.CharField()
    reply = serializers.CharField()
    prompt_tokens = serializers.IntegerField(source="call.prompt_tokens", allow_null=True)
    completion_tokens = serializers.IntegerField(source="call.completion_tokens", allow_null=True)
    cost = serializers.FloatField(source="call.cost", allow_null=True)
    seconds = serializers.FloatField(source="call.seconds", allow_null=True)


class CandidateDetailSerializer(CandidateSerializer):
    files = serializers.DictField(source="detail.files", child=serializers.CharField())
    diff = serializers.CharField(source="detail.diff", allow_null=True)
    call = CallSerializer(source="detail.transcript", allow_null=True)
    objection = serializers.CharField(source="detail.objection", help_text="Why it is flagged.")
    evaluations = EvaluationSerializer(source="detail.evaluations", many=True)

    class Meta(CandidateSerializer.Meta):
        fields = (*CandidateSerializer.Meta.fields, "files", "diff", "call", "evaluations", "objection")  # type: ignore[assignment]

    def to_representation(self, instance: Candidate) -> dict[str, Any]:
        vars(instance)["detail"] = selectors.detail(instance)
        return super().to_representation(instance)


class ProgressPointSerializer(serializers.Serializer[Any]):
    number = serializers.IntegerField()
    seconds = serializers.FloatField()
    score = serializers.FloatField()
    calls = serializers.IntegerField(
        allow_null=True, help_text="Made by then. Null until a worker catches up."
    )
    cost = serializers.FloatField(allow_null=True, help_text="Of those calls whose cost is known.")


class ProgressSerializer(serializers.Serializer[Any]):
    best = ProgressPointSerializer(many=True)
    sample = ProgressPointSerializer(many=True)


class ResultSerializer(serializers.Serializer[Any]):
    rank = serializers.IntegerField()
    number = serializers.IntegerField(source="candidate.number")
    score = serializers.FloatField(source="candidate.score")
    files = serializers.DictField(child=serializers.CharField())


class EventSerializer(serializers.ModelSerializer[Event]):
    class Meta:
        model = Event
        fields = ("id", "at", "level", "message")


class ArtifactSerializer(serializers.ModelSerializer[Artifact]):
    class Meta:
        model = Artifact
        fields = ("id", "name", "size", "digest")
