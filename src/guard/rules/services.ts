import { isSqlDrop } from '../code/databases.ts';
import type { Effect } from '../effects.ts';
import { among, Options } from '../options.ts';
import { baseName } from '../paths.ts';
import { type Rule, runs } from './rule.ts';

/** Maps a list of programs to a pattern for their arguments, which are joined and surrounded by single spaces. */
type Commands = Readonly<Record<string, RegExp>>;

const SQL_CLIENTS = 'psql mysql mariadb sqlite3 duckdb sqlcmd cqlsh clickhouse clickhouse-client cockroach snowsql';

const DRY_RUN = /^--(?:dry-?run(?!=(?:none|false))|pretend$|sql$)/;
const OPTIONS = String.raw`(?:-\S+ (?:[^-\s]\S* )?){0,8}`;
const WITH_VOLUMES = String.raw`${OPTIONS}(?:down|rm) (?:\S+ )*(?:-[fs]*v[fs]*|--volumes?(?:=true)?) `;

const DROPS: Commands = {
  dropdb: / [^-]/,
  'mysqladmin mariadb-admin': / drop /,
  'redis-cli valkey-cli': / flush(?:all|db) /i,
  'mongo mongosh': /\.drop(?:Database)?\(/,
  'rails rake': / db:(?:drop|reset|purge|truncate_all|migrate:reset|schema:load|seed:replant)\b| db:migrate VERSION=0 /,
  prisma: / migrate reset | --(?:force-reset|accept-data-loss) /,
  'drizzle-kit': /^ push(?::\w+)? (?:\S+ )*--force /,
  'django-admin django manage.py': /^ (?:flush|reset_db|reset_schema|migrate (?:\S+ )+zero) /,
  'alembic flask': / downgrade (?:-\S+ )*(?:\S+@)?base /,
  'artisan sail': / (?:db:wipe|migrate:(?:fresh|refresh|reset)) /,
  'console symfony doctrine': / (?:doctrine:(?:database|schema)|orm:schema-tool):drop (?:\S+ )*(?:--force|-f) /,
  knex: / migrate:rollback (?:\S+ )*--all /,
  'sequelize sequelize-cli': / db:(?:drop|migrate:undo:all|seed:undo:all) /,
  'typeorm typeorm-ts-node-commonjs typeorm-ts-node-esm': / schema:drop /,
  'mikro-orm': / migration:fresh | schema:(?:drop|fresh) (?:\S+ )*(?:--run|-r) /,
  flyway: / clean /,
  liquibase: / drop-?all /i,
  'mvn mvnw gradle gradlew': /[ :](?:flyway:?clean|liquibase:dropAll|dropAll) /i,
  supabase: / db reset | stop (?:\S+ )*--no-backup /,
  'dotnet dotnet-ef': /^ (?:ef )?database (?:drop|update 0) /,
  mix: / ecto\.(?:drop|reset) | ecto\.rollback (?:\S+ )*--all /,
  'diesel sqlx': / (?:database|db) (?:drop|reset) /,
  'dbmate migrate': / drop | down -all /,
  goose: / reset | down-to 0 /,
  atlas: / schema clean /,
  // A volume is where a container keeps its database.
  'docker podman nerdctl': new RegExp(
    `^ ${OPTIONS}(?:volume (?:rm|remove|prune) |system (?:reset |prune (?:\\S+ )*--volumes(?:=true)? )|(?:compose |container )?${WITH_VOLUMES})`,
  ),
  'docker-compose podman-compose': new RegExp(`^ ${WITH_VOLUMES}`),
};

const DESTROYS: Commands = {
  'terraform tofu terragrunt': /^ (?:-\S+ |run-all )*(?:destroy|apply (?:\S+ )*-destroy) /,
  'pulumi cdk cdktf': /^ (?:destroy|down) /,
  'kubectl oc': /^ (?:-\S+ (?:[^-]\S* )?){0,6}delete (?!(?:-\S+ (?:[^-]\S* )?){0,6}(?:pods?|po|jobs?)[ /](?!.*--all))/,
  helm: /^ (?:-\S+ (?:[^-]\S* )?){0,6}(?:uninstall|delete) /,
  aws: / (?:delete-[a-z-]+|terminate-instances|s3 rb) | s3 rm (?=.*--recursive)/,
  'gcloud az eksctl doctl hcloud kops': /^ (?:[\w=-]+ ){0,8}delete /,
  gsutil: / rb | rm -[rR] /,
  'fly flyctl heroku': /[ :]destroy /,
  'serverless sls': /^ remove /,
  gh: /^ repo delete /,
};

const PUBLISHES: Commands = {
  'npm pnpm yarn bun lerna changeset jsr deno vsce': /^ (?:-\S+ (?:[^-]\S* )?){0,6}(?:npm )?(?:un)?publish /,
  'cargo poetry uv flit hatch pdm': /^ (?:\+\S+ )?publish /,
  twine: /^ upload /,
  'gem docker podman helm nuget': /^ (?:image )?push /,
  dotnet: /^ nuget push /,
  'mvn mvnw': / deploy /,
  'gradle gradlew': /[ :]publish /,
  'dart flutter': /^ pub publish /,
  mix: /^ hex\.publish /,
  gh: /^ release create /,
};

function runsAny(commands: Commands): (effect: Effect) => boolean {
  const entries = Object.entries(commands);
  return (given) => {
    const effect = asScript(given);
    return entries.some(([programs, pattern]) => {
      if (!runs(effect, programs) || effect.args.some((arg) => DRY_RUN.test(arg))) return false;
      const typed = among(effect.program, 'redis-cli mongo mongosh') ? effect.input().slice(0, 512).trim() : '';
      return pattern.test(` ${effect.args.join(' ').slice(0, 512)} ${typed} `);
    });
  };
}

/** `python manage.py flush` and `php artisan db:wipe` are commands of their scripts. */
function asScript(effect: Effect): Effect {
  if (effect.kind !== 'program' || !/^(?:python|py|php|ruby)[\d.]*$/.test(effect.program)) return effect;
  const [script = '', ...args] = new Options(effect.args, '-d -W -X', 'leading').operands;
  return { ...effect, program: baseName(script), args };
}

function dropsBySql(effect: Effect): boolean {
  if (!runs(effect, SQL_CLIENTS) || effect.args.includes(':memory:')) return false;
  return [...effect.args, effect.input()].some(isSqlDrop);
}

const dropsByCommand = runsAny(DROPS);

/** Guards for what lives outside the machine's files: databases, cloud resources and package registries. */
export const SERVICE_RULES = {
  'db-drop': {
    reason: 'The call would drop or empty a database, a table or a container volume.',
    saferWay: 'Take a backup and ask the user to run it.',
    blocks: (effect) => effect.kind === 'drop-data' || dropsBySql(effect) || dropsByCommand(effect),
  },
  'cloud-destroy': {
    reason: 'The call would destroy cloud or cluster resources.',
    saferWay: 'Show the plan or a dry run, and ask the user to apply it.',
    blocks: runsAny(DESTROYS),
  },
  'package-publish': {
    reason: 'The call would publish a package or a release, which cannot be taken back.',
    saferWay: 'Build it or do a dry run, and ask the user to publish.',
    blocks: runsAny(PUBLISHES),
  },
} satisfies Record<string, Rule>;
