"""What leaves the portal as a file: tables, the report and the winner's folder."""
