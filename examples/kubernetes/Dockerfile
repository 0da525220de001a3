# Build it in a folder that has your program's jars, and Muster's, in lib/.
FROM eclipse-temurin:25-jre
COPY lib /srv/app
